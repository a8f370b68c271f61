from math import inf, nan

import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.norm_oracle import assert_normalized
from tests.kernels.quantized import assert_quantized, blank_quantized
from tests.kernels.test_quantize import FP8, MXFP6, MXFP8, NVFP4

GEMMA = {"hidden": 2880, "dtype": "bf16", "weight_offset": 1}
SMALL = {"hidden": 64, "dtype": "bf16"}
NORMS = [
    GEMMA,
    SMALL,
    {"hidden": 8, "dtype": "f16"},
    {"hidden": 200, "dtype": "f16", "eps": 0.25},
    {"hidden": 2048, "dtype": "bf16"},
    {"hidden": 7168, "dtype": "bf16"},
    {"hidden": 8200, "dtype": "f16"},
    {"hidden": 32768, "dtype": "bf16"},
]
FUSED = [
    {"hidden": 7168, "dtype": "bf16", "quantize": FP8},
    GEMMA | {"quantize": MXFP8 | {"scale_layout": "packed_i32"}},
    {"hidden": 200, "dtype": "f16", "quantize": FP8 | {"type": "e5m2"}},
    {"hidden": 352, "dtype": "bf16", "quantize": MXFP6},
    {"hidden": 96, "dtype": "f16", "quantize": MXFP8 | {"type": "e2m3"}},
    {"hidden": 1040, "dtype": "bf16", "quantize": NVFP4},
]


def compile_norm(device, spec, arch="sm_90a"):
    return device.compile({"op": "add_rmsnorm", **spec}, arch)


def random_tensors(spec, tokens, **layout):
    shape, dtype = (tokens, spec["hidden"]), spec["dtype"]
    inputs = {
        "x": normal(1, shape, dtype),
        "residual": normal(2, shape, dtype, 3),
        "weight": normal(3, shape[1:], dtype),
    }
    outputs = {name: blank(shape, dtype, **layout) for name in ("out", "residual_out")}
    return {name: place(array, **layout) for name, array in inputs.items()} | outputs


def check(kernel, spec, tensors, **options):
    quantized = blank_quantized(spec["quantize"], *tensors["x"].shape) if "quantize" in spec else {}
    kernel(**tensors, **quantized, **options)
    assert_normalized(spec, **tensors)
    if quantized:
        assert_quantized(spec["quantize"], tensors["out"], **quantized)
    return quantized


@pytest.mark.parametrize("spec", NORMS + FUSED, ids=case_id)
def test_every_variant(device, spec):
    kernel = compile_norm(device, spec)
    for variant in kernel.variants:
        check(kernel, spec, random_tensors(spec, 2 if spec["hidden"] > 1000 else 11), variant=variant)


@pytest.mark.gpu
@pytest.mark.parametrize("spec", NORMS + FUSED, ids=case_id)
def test_many_tokens(device, spec):
    check(compile_norm(device, spec), spec, random_tensors(spec, 1_000_000 // spec["hidden"] + 1))


@pytest.mark.parametrize("arch", [arch for arch in ARCHS if arch != "sm_90a"])
@pytest.mark.parametrize("spec", FUSED[1:3], ids=case_id)
def test_other_archs(device, spec, arch):
    check(compile_norm(device, spec, arch), spec, random_tensors(spec, 2))


@pytest.mark.parametrize("spec", [SMALL, GEMMA, FUSED[2]], ids=case_id)
def test_a_non_finite_row_stays_in_its_row(device, spec):
    tensors = random_tensors(spec, 5)
    tensors["x"][1, -1], tensors["residual"][3, 0] = nan, inf
    check(compile_norm(device, spec), spec, tensors)


@pytest.mark.parametrize("spec", [SMALL, GEMMA], ids=case_id)
@pytest.mark.parametrize("layout", [{"pad": 8}, {"pad": 1}, {"shift": 1}], ids=case_id)
def test_padded_and_misaligned_views(device, spec, layout):
    check(compile_norm(device, spec), spec, random_tensors(spec, 3, **layout))


@pytest.mark.parametrize("name", ["x", "residual", "weight", "out", "residual_out"])
def test_one_misaligned_tensor(device, name):
    tensors = random_tensors(SMALL, 3)
    check(compile_norm(device, SMALL), SMALL, tensors | {name: place(tensors[name], shift=3)})


@pytest.mark.parametrize("spec", [SMALL, GEMMA], ids=case_id)
def test_in_place(device, spec):
    tensors = random_tensors(spec, 3)
    x, residual = place(tensors["x"]), place(tensors["residual"])
    compile_norm(device, spec)(x=x, residual=residual, weight=tensors["weight"], out=x, residual_out=residual)
    assert_normalized(spec, **tensors | {"out": x, "residual_out": residual})


def test_eps_is_a_launch_argument(device):
    check(compile_norm(device, SMALL), SMALL | {"eps": 4.0}, random_tensors(SMALL, 2), eps=4.0)


def test_zero_tokens_write_nothing(device):
    check(compile_norm(device, SMALL), SMALL, random_tensors(SMALL, 0))


def test_out_is_optional_when_quantising(device):
    spec = FUSED[2]
    kernel, tensors = compile_norm(device, spec), random_tensors(spec, 3)
    out = tensors.pop("out")
    alone = blank_quantized(spec["quantize"], *out.shape)
    kernel(**tensors, **alone)
    for name, array in check(kernel, spec, tensors | {"out": out}).items():
        assert_same_bits(alone[name], array)


def test_batch_invariant_rows_have_the_same_bits_in_every_variant(device):
    kernel, batch = compile_norm(device, GEMMA | {"batch_invariant": True}), random_tensors(GEMMA, 4)
    alone = {name: place(array[3:] if array.ndim == 2 else array) for name, array in batch.items()}
    kernel(**alone)
    for variant in kernel.variants:
        kernel(**batch, variant=variant)
        assert_same_bits(batch["out"][3:], alone["out"])


@pytest.mark.parametrize(("spec", "value", "want"), [(SMALL, 0, 0), (GEMMA, 3, 2)], ids=["zeros", "weight offset"])
def test_constant_rows(device, spec, value, want):
    tensors = random_tensors(spec, 1)
    tensors["x"][...], tensors["residual"][...], tensors["weight"][...] = value, 0, 1
    compile_norm(device, spec)(**tensors)
    assert (tensors["residual_out"] == value).all()
    assert (tensors["out"] == want).all()
