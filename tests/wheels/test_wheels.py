"""Installs both wheels and runs them from outside the checkout. It needs a package index: `make test-wheels`."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPEC = {"kernels": [{"name": "route", "op": "moe_route", "experts": 8, "top_k": 2, "dtype": "f32"}]}
CALL = """if True:
    import numpy, warpsmith
    print(warpsmith.load("k.wsb")["route"].run(logits=numpy.arange(8, dtype="f4")[None])["ids"].tolist())
"""


def run(folder, *command, status=0):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def environment_with(folder, name, requirement):
    run(folder, sys.executable, "-m", "venv", name)
    run(folder, f"{name}/bin/pip", "install", "numpy", requirement)
    return folder / name / "bin"


def test_one_host_compiles_and_another_runs(tmp_path):
    builder = environment_with(tmp_path, "builder", f"git+{ROOT.as_uri()}")
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    run(tmp_path, builder / "warpsmith", "compile", "spec.json", "--arch", "sm_90a", "-o", "k.wsb")
    run(tmp_path, builder / "warpsmith", "verify", "k.wsb", "--device", "sim", "--save", "cases")
    assert run(tmp_path, builder / "python", "-c", CALL) == "[[7, 6]]\n"

    runtime_only = "--config-settings=cmake.define.WARPSMITH_BUILD_COMPILER=OFF"
    run(tmp_path, builder / "pip", "wheel", "--no-deps", runtime_only, ROOT)
    (wheel,) = tmp_path.glob("warpsmith-*-cp310-abi3-*.whl")
    assert wheel.stat().st_size < 5_000_000
    server = environment_with(tmp_path, "server", wheel)
    assert run(tmp_path, server / "python", "-c", CALL) == "[[7, 6]]\n"
    assert "_warpsmith_transformers" in run(tmp_path, server / "python", "-c", "import sys; print(*sys.modules)")
    assert "FAILED" not in run(tmp_path, server / "warpsmith-run", "check", "k.wsb", "cases")
    assert "only the runtime" in run(tmp_path, server / "warpsmith", "--help", status=1)
