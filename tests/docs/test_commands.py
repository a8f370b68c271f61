"""The manual's shell commands, page by page and in order, in a folder that has the files which they name."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.cli.tool import COMPILER, ROOT, write_spec
from tests.docs.manual import PAGES, blocks, kernels

torch = pytest.importorskip("torch")
from safetensors.torch import save_file  # noqa: E402

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "num_attention_heads": 8,
    "head_dim": 32,
    "intermediate_size": 256,
}
FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
# tests/servers starts the servers, and tests/wheels installs and builds.
ELSEWHERE = r"vllm serve|python -m sglang|pip (install|wheel)|cmake|export|scripts/install|auditwheel"
PREFIXES = r"^(\w+=\S+ +|compute-sanitizer( +--\S+ \w+)* +)*"


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    parts = (part.strip() for line in lines for part in re.sub(r" +# .*", "", line).split("&&"))
    return list(filter(None, parts))


def prepare(folder, page):
    (folder / "kernels_spec").symlink_to(ROOT / "kernels_spec")
    (folder / "DeepSeek-V3").mkdir()
    for path in "config.json", "DeepSeek-V3/config.json":
        (folder / path).write_text(json.dumps(CONFIG))
    write_spec(folder, {"name": "k", "op": "gemm", "n": 64, "k": 128, "a": FP8, "b": FP8})
    for name, text in kernels(page).items():
        (folder / f"{name}.mlir").write_text(text)
    save_file({"logits": torch.randn(2, 128).bfloat16()}, folder / "in.safetensors")
    if any(".pt2" in command for command in commands(page)):
        torch.export.save(torch.export.export(torch.nn.RMSNorm(8), (torch.randn(2, 8),)), folder / "norm.pt2")


def run(command, folder):
    path = os.pathsep.join([str(COMPILER.parent), os.path.dirname(sys.executable), os.environ["PATH"]])
    variables = {"PATH": path, "PYTHONPATH": str(ROOT / "build/python"), "WARPSMITH_PYTHON": sys.executable}
    variables["WARPSMITH_PTXAS"] = "none"
    done = subprocess.run(command, shell=True, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def assert_has_flags(program, arguments):
    """For what needs a GPU or a server, or runs for long."""
    usage = run(f"{program} --help", ROOT)
    assert [
        flag for flag in re.findall(r"(?<!\S)--[\w-]+", arguments.partition("--vllm")[0]) if flag not in usage
    ] == []


def check(command, folder):
    bare = re.sub(r"^torchrun \S+", "python", re.sub(PREFIXES, "", command))
    bare = bare.replace("warpsmith-cache", "python -m warpsmith_plugins.command")
    if re.match(ELSEWHERE, bare):
        return
    if re.match(r"make\b", bare):
        run(f"{bare} --dry-run", ROOT)
    elif re.match("(python -m )?pytest ", bare):
        assert "::test" in run(f"{bare} --collect-only -q", ROOT)
    elif match := re.match(r"(python -m [\w.]+(?: compile| run| page)?|scripts/lint|build/tests/\w+)(.*)", bare):
        assert_has_flags(*match.groups())
    else:
        assert shlex.split(bare)[0].startswith("warpsmith"), f"no way to test {command}"
        on_simulator = command.replace("cuda:0", "sim") + " --device sim --up-to 8" * (" tune " in command)
        run(on_simulator, folder)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page != "docs/own-engine.md"])
def test_commands(page, tmp_path):
    prepare(tmp_path, page)
    needed = set(re.findall(r"\w+\.wsb", " ".join(commands(page)))) - set(
        re.findall(r"-o (\S+)", " ".join(commands(page)))
    )
    for bundle in needed:
        run(f"warpsmith compile kernels_spec/examples/softmax.mlir --arch sm_90a -o {bundle}", tmp_path)
    for command in commands(page):
        check(command, tmp_path)
