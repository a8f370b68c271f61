"""A fused function away from Python: as a file for the command line, and as a bundle for C."""

import subprocess
import sys

import pytest
import warpsmith

from tests.cli import tool

torch = pytest.importorskip("torch")

WITH_TORCH = {"WARPSMITH_PYTHON": sys.executable}


def route(logits):
    weights, ids = logits.softmax(-1).topk(2)
    ids = ids.int()
    return weights, ids


class Router(torch.nn.Module):
    def forward(self, logits):
        weights, ids = logits.softmax(-1).topk(2)
        return {"weights": weights, "ids": ids.int()}


class Unfusable(torch.nn.Module):
    def forward(self, x):
        return x.erfinv()


def save(module, path):
    shapes = [{0: torch.export.Dim("tokens")}]
    torch.export.save(torch.export.export(module, (torch.randn(4, 8),), dynamic_shapes=shapes), path)
    return path


def assert_routes_from_c(bundle):
    first, second = torch.tensor([2.0, 1, 0, 0, 0, 0, 0, 0]).softmax(0)[:2]
    printed = subprocess.check_output([tool.ROOT / "build/examples/route", bundle], text=True)
    assert printed == f"expert 3, weight {first:.4f}\nexpert 6, weight {second:.4f}\n"


def test_the_bundle_runs_from_c_and_verifies(tmp_path):
    warpsmith.fuse(route, torch.randn(4, 8), dynamic_shapes=[{0: torch.export.Dim("t")}], output=tmp_path / "k.wsb")
    assert_routes_from_c(tmp_path / "k.wsb")
    tool.warpsmith("verify", tmp_path / "k.wsb")


def test_the_command_line_takes_an_exported_program(tmp_path):
    assert_routes_from_c(tool.compile_to(tmp_path / "k.wsb", save(Router(), tmp_path / "route.pt2"), env=WITH_TORCH))


def test_a_saved_program_still_has_the_users_lines(tmp_path):
    with pytest.raises(warpsmith.CompileError) as caught:
        warpsmith.fuse(torch.export.load(save(Unfusable(), tmp_path / "f.pt2")))
    assert str(caught.value).startswith(f"{__file__}:{Unfusable.forward.__code__.co_firstlineno + 1}: aten.erfinv: ")


@pytest.mark.parametrize(
    ("python", "message"), [(sys.executable, "cannot load it"), ("absent", "set WARPSMITH_PYTHON")]
)
def test_a_file_that_cannot_be_loaded(tmp_path, python, message):
    (tmp_path / "f.pt2").write_text("not an archive")
    done = tool.warpsmith("compile", tmp_path / "f.pt2", "--emit", "fuse", env={"WARPSMITH_PYTHON": python}, status=1)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
