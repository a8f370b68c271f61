from math import inf, nan

import numpy as np
import pytest

from tests.kernels.arrays import assert_rounded, assert_same_bits, blank, normal, place
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.moe_oracle import gated_activation
from tests.kernels.quantized import assert_quantized, blank_quantized

FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
MXFP8 = {"type": "e4m3", "block": [1, 32], "scale": "ue8m0"}
GPT_OSS = {"limit": 7, "alpha": 1.702, "up_offset": 1, "interleaved": True}
CASES = [
    {"width": 768, "dtype": "bf16", "quantize": FP8},
    {"width": 2880, "dtype": "bf16", "quantize": MXFP8, **GPT_OSS},
    {"width": 200, "dtype": "f16", "activation": "gelu", "quantize": FP8},
    {"width": 75, "dtype": "f32", "activation": "gelu_tanh"},
    {"width": 64, "dtype": "f32", "limit": 2},
]


def check(kernel, spec, x, layout=None, **options):
    layout = layout or {}
    out = blank((len(x), spec["width"]), spec["dtype"], **layout)
    quantized = blank_quantized(spec["quantize"], *out.shape, **layout) if "quantize" in spec else {}
    kernel(x=x, out=out, **quantized, **options)
    assert_rounded(out, *gated_activation(spec, x))
    if quantized:
        assert_quantized(spec["quantize"], out, **quantized)
    return quantized


@pytest.mark.parametrize("spec", CASES, ids=case_id)
def test_every_variant_and_stride(device, spec):
    kernel = device.compile({"op": "gated_activation", **spec})
    x = normal(0, (5, 2 * spec["width"]), spec["dtype"], spread=4)
    for variant in kernel.variants:
        check(kernel, spec, x, variant=variant)
    check(kernel, spec, place(x, shift=1, pad=3), {"step": 2})


def test_interleaved_pairs_of_a_row_that_is_cut_and_ends_inside_a_block(device):
    spec = {"width": 32777, "dtype": "bf16", "quantize": FP8, "interleaved": True}
    check(device.compile({"op": "gated_activation", **spec}), spec, normal(0, (2, 2 * spec["width"]), "bf16"))


@pytest.mark.parametrize("arch", ARCHS)
def test_the_unquantised_output_is_optional(device, arch):
    spec = CASES[0]
    kernel = device.compile({"op": "gated_activation", **spec}, arch)
    x = normal(1, (3, 2 * spec["width"]), "bf16")
    alone = blank_quantized(FP8, 3, spec["width"])
    kernel(x=x, **alone)
    for name, want in check(kernel, spec, x).items():
        assert_same_bits(alone[name], want)


def test_the_clamp_bounds_infinities_and_keeps_nan(device):
    spec = CASES[-1]
    x = normal(2, (5, 128), "f32")
    x[0, 0], x[1, 64], x[2, 1], x[3, 65], x[4, 2] = inf, -inf, nan, nan, -20
    check(device.compile({"op": "gated_activation", **spec}), spec, x)


def test_softcaps(device):
    kernel = device.compile(
        {"op": "gated_activation", "width": 72, "dtype": "f32", "gate_softcap": 4, "up_softcap": 25}
    )
    x, out = normal(3, (5, 144), "f32", spread=12), blank((5, 72), "f32")
    kernel(x=x, out=out)
    gate, up = np.split(x.astype(np.float64), 2, axis=1)
    np.testing.assert_allclose(out, 4 * np.tanh(gate / 4) / (1 + np.exp(-gate)) * 25 * np.tanh(up / 25), 2e-5, 1e-6)


def test_no_gate(device):
    kernel = device.compile(
        {"op": "gated_activation", "width": 72, "dtype": "f32", "activation": "relu2", "gated": False}
    )
    x, out = normal(4, (5, 72), "f32"), blank((5, 72), "f32")
    kernel(x=x, out=out)
    np.testing.assert_array_equal(out, np.maximum(x, 0) ** 2)
