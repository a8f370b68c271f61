"""`python -m warpsmith.selftest BUNDLE`, on the simulator unless `--device cuda` is given."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warpsmith

from tests.cli import tool
from tests.kernels.gemm_oracle import FP8, MX, dequantize, gemm, operand, relative_error
from tests.kernels.mutation import mutated
from tests.kernels.quantized import swizzled_offsets

SCHEDULE = {"schedule": {"swap_ab": True, "tile_m": 128, "tile_n": 16}}
BF16 = {"type": "bf16"}
NVFP4 = operand(16, "ue4m3", type="e2m1", scale_layout="swizzled_128x4")
MXFP4 = operand(32, type="e2m1")
PER_ROW = operand(256, "f32")
LAYER = {"op": "moe_layer", "hidden": 128, "intermediate": 128, **FP8}
# The keys of a GEMM, its target, and the recipe of cuBLASLt that it is timed beside.
GEMMS = {
    "block FP8": (FP8 | {"epilogue": {"bias": True, "accumulate": True}, "alpha": 0.5}, "sm_90a", "block FP8"),
    "per row": ({"a": PER_ROW, "b": PER_ROW, "layout": "offsets", "groups": 3}, "sm_90a", "per-row FP8"),
    "MXFP8": (MX | {"a": operand(128, scale_layout="packed_i32"), "b": operand(128, rows=128)}, "sm_100a", "MXFP8"),
    "MXFP4": ({"a": MXFP4, "b": MXFP4, "layout": "contiguous", "groups": 2}, "sm_100a", "MXFP4"),
    "NVFP4": ({"a": NVFP4, "b": NVFP4, "layout": "masked", "groups": 2}, "sm_100a", "NVFP4"),
    "FP6": ({"a": operand(32, type="e3m2"), "b": operand(32, type="e2m3")}, "sm_100a", "MXFP8"),
    "FP8 x FP4": ({"a": FP8["a"], "b": MXFP4}, "sm_100a", "unscaled FP8"),
    "INT4": ({"a": BF16, "b": operand(32, "bf16", type="u4", zero_point=True)}, "sm_90a", "16-bit"),
    "bf16": ({"a": BF16, "b": BF16}, "sm_90a", "16-bit"),
}


def selftest(*arguments, status=0, package=None):
    """With `package`, that folder is all that there is of warpsmith."""
    folder = package or Path(warpsmith.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    if package:
        environment = {"PYTHONPATH": str(folder), "PATH": ""}
    command = [sys.executable, "-m", "warpsmith.selftest", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two kernels for a B200, their cases, and a package that has no compiler."""
    folder = tmp_path_factory.mktemp("selftest")
    spec = tool.write_spec(folder, tool.ROUTER, {"name": "norm", "op": "add_rmsnorm", "hidden": 64, "dtype": "bf16"})
    tool.compile_to(folder / "k.wsb", spec, "--no-cubin", arch="sm_100a")
    tool.warpsmith("verify", folder / "k.wsb", "--save", folder / "cases")
    package = shutil.copytree(Path(warpsmith.__file__).parent, folder / "site/warpsmith")
    (package / "bin").mkdir(exist_ok=True)
    (package / "bin/warpsmith-run").symlink_to(tool.COMPILER.with_name("warpsmith-run"))
    return folder


def test_the_runtime_alone_checks_every_kernel(folder):
    report = selftest(folder / "k.wsb", folder / "cases", "--device", "sim", package=folder / "site")
    assert "k.wsb: 2 kernels for sm_100a" in report
    assert report.count("running on the simulator") == 1
    assert "\nok     router " in report
    assert "\nok     norm " in report
    assert "2 of 2 kernels are right" in report


def test_the_compiler_takes_the_place_of_the_cases(folder):
    assert "2 of 2 kernels are right" in selftest(folder / "k.wsb", "--device", "sim")


def test_a_kernel_that_nothing_checked_fails_the_run(folder):
    report = selftest(folder / "k.wsb", "--device", "sim", status=1, package=folder / "site")
    assert "NOT CHECKED: router, norm" in report
    assert "verify BUNDLE --save CASES" in report


def test_a_wrong_kernel_leaves_the_others_their_lines(folder, tmp_path):
    (tmp_path / "k.wsb").write_bytes(mutated((folder / "k.wsb").read_bytes(), rb"ex2\.approx", b"lg2.approx"))
    report = selftest(tmp_path / "k.wsb", folder / "cases", "--device", "sim", status=1)
    assert "\nFAILED router " in report
    assert "1 of 2 kernels are right.\nWRONG: router" in report


def test_a_kernel_that_does_not_end_is_named(folder):
    report = selftest(folder / "k.wsb", folder / "cases", "--device", "sim", "--timeout", "0.0001", status=1)
    assert report.count("no end after 0.0001 s") == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "it needs a bundle, or at least two ranks"),
        (("missing.wsb",), 1, "missing.wsb"),
        (("k.wsb", "--tokens", "0"), 2, "above 0"),
        (("k.wsb", "--device", "tpu"), 1, 'the device is "tpu"'),
        (("k.wsb", "nowhere", "--device", "sim"), 1, "nowhere/cases.json"),
    ],
)
def test_bad_arguments_are_named(folder, monkeypatch, arguments, status, message):
    monkeypatch.chdir(folder)
    report = selftest(*arguments, status=status)
    assert message in report
    assert "Traceback" not in report


def product_lines(device, spec, arch, sizes, wrap=None):
    from warpsmith.selftest._products import lines

    kernel = device.compile(spec, arch).raw
    return list(lines(wrap(kernel) if wrap else kernel, kernel, "cuda" if device.name == "cuda" else "sim", sizes))


@pytest.mark.parametrize("name", GEMMS)
def test_every_recipe_agrees_with_torch(torch, device, name):
    keys, arch, _ = GEMMS[name]
    for text in product_lines(device, gemm(128, 256, keys, **SCHEDULE), arch, [1, 37]):
        assert text.startswith("ok ")
        assert " from torch; ours: " in text
        assert "; cuBLASLt " in text


def test_the_size_of_swizzled_scales_follows_from_the_rows(device):
    kernel = device.compile(gemm(128, 256, {"a": NVFP4, "b": NVFP4}, **SCHEDULE), "sm_100a").raw
    assert list(kernel._absent_call("sim", {"M": 129})[1]["a_scale"]) == [2 * 4 * 512]
    assert kernel.workspace_bytes_for("sim", M=129) == 0


@pytest.mark.parametrize(
    "spec",
    [
        LAYER | {"route": {"experts": 4, "top_k": 2, "dtype": "f32"}},
        LAYER | {"routed": {"experts": 4, "top_k": 3}, "local_experts": 2},
        gemm(256, 256, layout="masked", groups=2, epilogue={"gate": {}}, **SCHEDULE),
    ],
    ids=["routing", "routed", "gate"],
)
def test_layers_and_gates_are_compared_with_the_simulator(torch, device, spec):
    one, many = product_lines(device, spec, "sm_90a", [1, 9])
    assert one.startswith("ok ")
    assert "from the simulator" in one
    assert many.startswith("timed ")


@pytest.mark.parametrize("epilogue", [{}, {"gate": {}}], ids=["torch", "simulator"])
def test_one_wrong_element_fails(torch, device, epilogue):
    class Spoilt:
        def __init__(self, kernel):
            self.kernel = kernel

        def __getattr__(self, name):
            return getattr(self.kernel, name)

        def __call__(self, **arguments):
            self.kernel(**arguments)
            arguments["out"][0, 0, 5] += arguments["out"].abs().max()

    spec = gemm(256, 256, layout="masked", groups=2, epilogue=epilogue, **SCHEDULE)
    assert product_lines(device, spec, "sm_90a", [1], Spoilt)[0].startswith("FAILED")


def scaled_mm_in_numpy(torch, a, b, a_scale, b_scale):
    """What cuBLASLt's manual says that the operands mean. torch has these recipes only for a GPU."""
    import ml_dtypes

    def values(codes, scales):
        stored = codes.contiguous().view(torch.uint8).cpu().numpy()
        if codes.dtype == torch.float4_e2m1fn_x2:
            nibbles = np.stack([stored & 15, stored >> 4], -1).reshape(len(stored), -1)
            elements = nibbles.view(ml_dtypes.float4_e2m1fn)
        else:
            elements = stored.view(ml_dtypes.float8_e4m3fn)
        rows, k = elements.shape
        if scales.dtype == torch.float32:
            return dequantize(elements, scales.cpu().numpy(), (-(-rows // len(scales)), k // scales.shape[1]))
        width, kind = (16, ml_dtypes.float8_e4m3fn) if scales.dtype == torch.float8_e4m3fn else (32, np.uint8)
        flat = scales.view(torch.uint8).cpu().numpy().view(kind)
        return dequantize(elements, flat[swizzled_offsets(rows, k // width)], (1, width))

    return values(a, a_scale) @ values(b.T, b_scale.T if b_scale.ndim == 2 else b_scale).T


@pytest.mark.parametrize("name", GEMMS)
def test_cublaslt_gets_the_same_product(torch, device, monkeypatch, name):
    from warpsmith.selftest._cublaslt import nearest_recipe
    from warpsmith.selftest._operands import Problem

    keys, arch, expected = GEMMS[name]
    problem = Problem(device.compile(gemm(128, 256, keys, **SCHEDULE), arch).raw, 37, "sim")
    a, b = problem.operand("a", 0), problem.operand("b", 0)
    real = torch._scaled_mm

    def checked(*tensors, out_dtype):
        # On meta tensors torch checks types, shapes and strides as it does for a GPU.
        real(*(each.to("meta") for each in tensors), out_dtype=out_dtype)
        return None if tensors[2].ndim == 0 else torch.tensor(scaled_mm_in_numpy(torch, *tensors))

    monkeypatch.setattr(torch, "_scaled_mm", checked)
    label, recipe = nearest_recipe(a, b)
    assert label == expected
    if (product := recipe(a, b)()) is not None:
        want = a.values().double() @ b.values().double().T
        assert relative_error(product.double().cpu().numpy(), want.cpu().numpy()) < 5e-3


def test_the_command_checks_and_times_a_gemm(torch, device):
    path = device.bundle_path([gemm(128, 256, name="up", **SCHEDULE)])
    report = selftest(path, "--tokens", "5", "--device", device.name)
    assert f"torch {torch.__version__}" in report
    assert "5 tokens" in report
    assert ("ours: not timed" in report) == (device.name == "sim")
    assert "1 of 1 kernels are right" in report
