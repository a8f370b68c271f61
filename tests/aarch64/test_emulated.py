"""Runs bundles that this machine compiled with the aarch64 runtime, under QEMU: `make test-aarch64`."""

import json
import re
import sys

import pytest

from tests.wheels.machines import ROOT, Machine

BUILD = ROOT / "build-aarch64"
QEMU = ("qemu-aarch64", "-L", BUILD / "root")
FP8 = {"type": "e4m3", "scale": "f32"}
KERNELS = [
    {"name": "route", "op": "moe_route", "experts": 8, "top_k": 2, "dtype": "f32"},
    {"name": "norm", "op": "add_rmsnorm", "hidden": 128, "dtype": "bf16", "quantize": FP8 | {"block": [1, 128]}},
    {
        "name": "gemm",
        "op": "scaled_gemm",
        "n": 64,
        "k": 128,
        "a": {"type": "bf16"},
        "b": {"type": "bf16"},
        "out": "bf16",
    },
]
CALL = """if True:
    import numpy, platform, warpsmith
    ids = warpsmith.load("k.wsb")["route"].run(logits=numpy.arange(8, dtype="f4")[None])["ids"]
    print(platform.machine(), ids.tolist())
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("aarch64"))
    (machine.folder / "spec.json").write_text(json.dumps({"kernels": KERNELS}))
    machine.run(ROOT / "build/bin/warpsmith", "compile", "spec.json", "--arch", "sm_90a", "-o", "k.wsb")
    return machine


def test_results_agree_with_this_machines_interpreter(machine):
    machine.run(ROOT / "build/bin/warpsmith", "verify", "k.wsb", "--save", "cases")
    report = machine.run(*QEMU, BUILD / "bin/warpsmith-run", "check", "k.wsb", "cases")
    assert set(re.findall(r"^ok +(\w+)", report, re.MULTILINE)) == {"route", "norm", "gemm"}


def test_the_python_package_calls_a_kernel(machine):
    python = (BUILD / "root/usr/bin/python3").resolve()
    target = ("--platform=manylinux_2_28_aarch64", "--python-version", python.name[6:], "--only-binary=:all:")
    machine.run(sys.executable, "-m", "pip", "install", *target, "--target=site", "numpy", "apache-tvm-ffi")
    assert machine.run("env", f"PYTHONPATH={BUILD}/python:site", *QEMU, python, "-c", CALL) == "aarch64 [[7, 6]]\n"
