from math import inf, nan

import ml_dtypes
import numpy as np
import pytest

from tests.kernels.arrays import DTYPES, blank, normal, place
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.quantized import assert_quantized, blank_quantized, unpack_elements

FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
MXFP8 = {"type": "e4m3", "block": [1, 32], "scale": "ue8m0"}
NVFP4 = {"type": "e2m1", "block": [1, 16], "scale": "ue4m3", "scale_layout": "swizzled_128x4"}
MXFP6 = MXFP8 | {"type": "e3m2"}
CASES = [
    {"width": 2880, "dtype": "bf16", "to": FP8},
    {"width": 7168, "dtype": "bf16", "to": FP8 | {"scale": "ue8m0", "scale_layout": "packed_i32"}},
    {"width": 8, "dtype": "f16", "to": FP8},
    {"width": 200, "dtype": "f32", "to": FP8 | {"type": "e5m2"}},
    {"width": 192, "dtype": "f32", "to": MXFP8 | {"scale_layout": "packed_i32"}},
    {"width": 160, "dtype": "f16", "to": MXFP8 | {"type": "e5m2", "scale_layout": "swizzled_128x4"}},
    {"width": 352, "dtype": "bf16", "to": MXFP6},
    {"width": 96, "dtype": "f16", "to": MXFP8 | {"type": "e2m3"}},
    {"width": 2880, "dtype": "bf16", "to": MXFP8 | {"type": "e2m1"}},
    {"width": 208, "dtype": "bf16", "to": NVFP4},
    {"width": 72, "dtype": "f32", "to": NVFP4 | {"scale_layout": "strided"}},
]
every_case = pytest.mark.parametrize("spec", CASES, ids=case_id)


def compile_quantize(device, spec, arch="sm_90a"):
    return device.compile({"op": "quantize", **spec}, arch)


def random_rows(spec, tokens):
    """Sizes change every few elements, so that no two blocks are likely to share a scale."""
    rng = np.random.default_rng(tokens)
    sizes = np.repeat(2 ** rng.uniform(-8, 8, (tokens, spec["width"] // 8)), 8, 1)
    return place(rng.standard_normal(sizes.shape) * sizes, spec["dtype"])


def hard_rows(spec):
    """Zeros, both ends of the range, non-finite values, and multiples of 1/16, many of which round on a tie."""
    x = random_rows(spec, 7)
    limits = ml_dtypes.finfo(x.dtype)
    x[1] = 0
    x[2] = np.resize([limits.smallest_subnormal, -limits.smallest_normal], spec["width"])
    x[3, ::5] = limits.max
    x[4, 0], x[4, -1] = nan, -inf
    x[5] = np.resize(np.arange(-96, 97) / 16, spec["width"])
    x[5, ::16] = float(ml_dtypes.finfo(DTYPES[spec["to"]["type"]]).max)
    return x


def check(kernel, spec, x, layout=None, **options):
    outputs = blank_quantized(spec["to"], *x.shape, **layout or {})
    kernel(x=x, **outputs, **options)
    assert_quantized(spec["to"], x, **outputs)


@every_case
def test_every_variant(device, spec):
    kernel = compile_quantize(device, spec)
    for variant in kernel.variants:
        check(kernel, spec, hard_rows(spec), variant=variant)


@pytest.mark.gpu
@every_case
def test_many_tokens(device, spec):
    check(compile_quantize(device, spec), spec, random_rows(spec, 1_000_000 // spec["width"] + 1))


@pytest.mark.parametrize("arch", [arch for arch in ARCHS if arch != "sm_90a"])
@pytest.mark.parametrize("spec", [CASES[i] for i in (3, 4, 6, 7, 9)], ids=case_id)
def test_other_archs(device, spec, arch):
    check(compile_quantize(device, spec, arch), spec, hard_rows(spec))


@pytest.mark.parametrize("spec", [CASES[i] for i in (0, 4, 6, 10)], ids=case_id)
@pytest.mark.parametrize("layout", [{"pad": 16}, {"pad": 1}, {"shift": 1}], ids=case_id)
def test_padded_and_misaligned_views(device, spec, layout):
    check(compile_quantize(device, spec), spec, place(random_rows(spec, 3), **layout), layout)


@pytest.mark.parametrize("spec", [CASES[0], CASES[4]], ids=case_id)
def test_token_major_scales(device, spec):
    check(compile_quantize(device, spec), spec, random_rows(spec, 5), {"scale_layout": {"transposed": True, "pad": 3}})


def test_swizzled_scales_past_one_tile_of_rows(device):
    check(compile_quantize(device, CASES[9]), CASES[9], random_rows(CASES[9], 131))


@pytest.mark.parametrize("spec", [CASES[0], CASES[9]], ids=case_id)
def test_zero_tokens_write_nothing(device, spec):
    outputs = blank_quantized(spec["to"], 0, spec["width"])
    compile_quantize(device, spec)(x=random_rows(spec, 0), **outputs)
    assert outputs["q_scale"].size == 0


@pytest.mark.parametrize(
    ("scale", "x", "q", "q_scale"),
    [
        ("f32", [7] * 32 + [-14, 1] * 4, [448] * 32 + [-448, 32] * 4, [2**-6, 2**-5]),
        ("ue8m0", [0] * 32 + [450, 34] * 16, [0] * 32 + [224, 16] * 16, [0, 128]),
    ],
    ids=["short last block", "zero block and a scale that rounds up"],
)
def test_known_rows(device, scale, x, q, q_scale):
    spec = {"width": len(x), "dtype": "bf16", "to": MXFP8 | {"scale": scale}}
    outputs = blank_quantized(spec["to"], 1, len(x))
    compile_quantize(device, spec)(x=place([x], "bf16"), **outputs)
    assert unpack_elements(outputs["q"], spec["to"]).tolist() == [q]
    assert outputs["q_scale"].tolist() == [q_scale]


def test_a_static_scale_divides_and_saturates(device):
    kernel = device.compile({"op": "quantize", "width": 200, "dtype": "bf16", "to": FP8 | {"block": [65536, 65536]}})
    x, q = normal(0, (5, 200), "bf16", spread=4), blank((5, 200), "e4m3")
    kernel(x=x, input_scale=place(np.float32([2**-6])), q=q)
    np.testing.assert_array_equal(q, np.clip(x.astype(np.float32) * 64, -448, 448).astype(q.dtype))
