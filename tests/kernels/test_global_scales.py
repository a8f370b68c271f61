"""NVFP4's second level: a value is its code, times its block's scale, times its tensor's global scale."""

import numpy as np
import pytest

from tests.kernels import moe_oracle
from tests.kernels.allreduce_oracle import random_ranks
from tests.kernels.arrays import assert_same_bits, bits, blank, normal, place
from tests.kernels.gemm_oracle import Product, dequantize, gemm, operand, relative_error
from tests.kernels.quantized import assert_quantized, blank_quantized, unpack_elements
from tests.kernels.ranks import Call, Ranks

NVFP4 = {"type": "e2m1", "block": [1, 16], "scale": "ue4m3"}
# Dividing by it is exact, so the oracle's bits are the only right ones.
TINY = 2.0**-13
WIDTH = 96
NORM = {"hidden": WIDTH, "dtype": "bf16", "quantize": NVFP4}
PERMUTE = {"op": "moe_permute", "experts": 2, "top_k": 1, "hidden": WIDTH, "quantize": NVFP4}
LAYER = {"op": "moe_layer", "hidden": 64, "intermediate": WIDTH, "a": NVFP4, "b": NVFP4}


def scale_of(value):
    return place([value], "f32")


def names(kernel):
    return [argument.name for argument in kernel.raw.arguments]


def random_weights(seed, *shape):
    """Codes, scale bytes, and the values that they stand for."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    scales = place(rng.uniform(0.5, 2, (*shape[:-1], shape[-1] // 16)), "e4m3")
    return place(codes), bits(scales), dequantize(unpack_elements(codes, NVFP4), scales, (1, 16))


@pytest.mark.parametrize("width", [WIDTH, 70000])
@pytest.mark.parametrize("whole", [TINY, 1 / TINY])
def test_quantize(device, width, whole):
    kernel = device.compile({"op": "quantize", "width": width, "dtype": "bf16", "to": NVFP4})
    x = normal(0, (2, width), "bf16", 300 * whole)
    for variant in kernel.variants:
        outputs = blank_quantized(NVFP4, *x.shape)
        kernel(x=x, global_scale=scale_of(whole), variant=variant, **outputs)
        assert_quantized(NVFP4, x.astype(np.float64) / whole, **outputs)
    assert names(kernel) == ["x", "q", "q_scale", "global_scale"]


def test_add_rmsnorm(device):
    kernel = device.compile({"op": "add_rmsnorm", **NORM})
    x, outputs = normal(0, (3, WIDTH), "bf16"), blank_quantized(NVFP4, 3, WIDTH)
    out, weight = blank(x.shape, "bf16"), normal(1, (WIDTH,), "bf16", 0.01)
    kernel(x=x, residual=x, weight=weight, out=out, residual_out=x, global_scale=scale_of(TINY), **outputs)
    assert_quantized(NVFP4, out.astype(np.float64) / TINY, **outputs)


def test_gated_activation(device):
    kernel = device.compile({"op": "gated_activation", "width": WIDTH, "dtype": "bf16", "quantize": NVFP4})
    out, outputs = blank((3, WIDTH), "bf16"), blank_quantized(NVFP4, 3, WIDTH)
    kernel(x=normal(0, (3, 2 * WIDTH), "bf16", 0.1), out=out, global_scale=scale_of(TINY), **outputs)
    assert_quantized(NVFP4, out.astype(np.float64) / TINY, **outputs)


def test_moe_permute(device):
    kernel = device.compile(PERMUTE)
    x, ids = normal(0, (3, WIDTH), "bf16", 0.01), place([[1], [0], [1]], "i32")
    for variant in kernel.variants:
        outputs = blank_quantized(NVFP4, 3, WIDTH)
        order = {"places": blank((3, 1), "i32"), "offsets": blank((3,), "i32")}
        kernel(x=x, ids=ids, global_scale=scale_of(TINY), variant=variant, **outputs, **order)
        assert_quantized(NVFP4, x[[1, 0, 2]].astype(np.float64) / TINY, **outputs)


@pytest.mark.parametrize("residual", ["replicated", "sharded"])
def test_allreduce_rmsnorm(device, residual):
    spec = NORM | {"world": 2, "transport": "peer", "residual": residual}
    kernel = device.compile({"op": "allreduce_rmsnorm", **spec}).raw
    ranks = Ranks(device.name, [kernel], 3)
    for variant in ranks.variants(kernel):
        arrays = [each | {"global_scale": scale_of(2.0**-6)} for each in random_ranks(spec, 3)]
        for result in Call(ranks, kernel, arrays, (), variant=variant).launch().results():
            assert_quantized(NVFP4, result["out"].astype(np.float64) * 2**6, result["q"], result["q_scale"])


def test_the_epilogue_of_a_gemm(device):
    plain = gemm(272, 128)
    kernels = [device.compile(spec) for spec in (plain, plain | {"epilogue": {"quantize": NVFP4}})]
    product, outputs = Product(plain, 5), blank_quantized(NVFP4, 5, 272)
    out = product.check(kernels[0])
    kernels[1](**product.inputs(), global_scale=scale_of(2.0**-6), **outputs)
    assert_quantized(NVFP4, out.astype(np.float64) * 2**6, **outputs)


def test_a_gated_gemm_takes_a_scale_for_each_half(device):
    keys = {"layout": "offsets", "groups": 2, "out": "f32", "epilogue": {"bias": True, "gate": {}}}
    kernel = device.compile(gemm(2 * WIDTH, 64, {"a": NVFP4, "b": NVFP4}, **keys), "sm_120a")
    (a, a_scale, x), (b, b_scale, w) = random_weights(0, 3, 64), random_weights(1, 2, 2 * WIDTH, 64)
    groups, bias, gate = [0, 1, 1], normal(2, (2, 2 * WIDTH), "f32"), place([0.02, 0.03], "f32")
    inputs = {"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale, "offsets": place([0, 1, 3], "i32"), "bias": bias}
    for up in (None, place([0.5, 0], "f32")):
        out = blank((3, WIDTH), "f32")
        kernel(**inputs, group_alpha=gate, up_alpha=up, alpha=0.5, out=out)
        alphas = 0.5 * np.stack([gate, gate if up is None else up], 1).repeat(WIDTH, 1)
        both = np.einsum("mk,mnk->mn", x, w[groups]) * alphas[groups] + bias[groups]
        assert relative_error(out, moe_oracle.gated_activation({}, both)[0]) < 1e-3
    assert names(kernel)[-2:] == ["out", "up_alpha"]


@pytest.mark.parametrize("size", [1e-4, 1, 3000])
def test_a_layer_with_a_shared_expert(device, size):
    """The scales are calibrated as a checkpoint's are. At either extreme, block scales alone would leave ue4m3."""
    route = {"experts": 2, "top_k": 1, "dtype": "f32", "shared_experts": 1}
    kernel = device.compile(LAYER | {"route": route}, "sm_120a")
    gate_up, down = random_weights(0, 3, 2 * WIDTH, 64), random_weights(1, 3, 64, WIDTH)
    gate_alpha, up_alpha, down_alpha = np.random.default_rng(2).uniform(0.02, 0.1, (3, 3)).astype(np.float32)
    first = gate_up[2] * np.stack([gate_alpha, up_alpha], 1).repeat(WIDTH, 1)[..., None]
    x = normal(3, (4, 64), "bf16", size)

    def through_nvfp4(values):
        whole = np.float32(np.abs(values).max() / (6 * 448))
        return moe_oracle.requantize(values.reshape(-1, values.shape[-1]) / whole, NVFP4) * whole, scale_of(whole)

    tokens, input_scale = through_nvfp4(x.astype(np.float64))
    inner, down_input_scale = through_nvfp4(np.stack([moe_oracle.gated_activation({}, tokens @ m.T)[0] for m in first]))
    each = np.einsum("gti,ghi,g->tgh", inner.reshape(3, 4, WIDTH), down[2], down_alpha)

    out, ids, weights = blank(x.shape, "bf16"), blank((4, 2), "i32"), blank((4, 2), "f32")
    kernel(
        gate_up=gate_up[0],
        gate_up_scale=gate_up[1],
        down=down[0],
        down_scale=down[1],
        gate_up_alpha=place(gate_alpha),
        up_alpha=place(up_alpha),
        down_alpha=place(down_alpha),
        gate_up_input_scale=input_scale,
        down_input_scale=down_input_scale,
        logits=normal(4, (4, 2), "f32"),
        x=x,
        out=out,
        ids=ids,
        weights=weights,
    )
    assert relative_error(out, np.einsum("tk,tkh->th", weights, each[np.arange(4)[:, None], ids])) < 1e-2


def test_the_scales_come_after_the_outputs(device):
    kernel = device.compile(LAYER | {"routed": {"experts": 2, "top_k": 1}}, "sm_120a")
    older = [
        "ids",
        "weights",
        "x",
        "gate_up",
        "gate_up_scale",
        "gate_up_alpha",
        "down",
        "down_scale",
        "down_alpha",
        "shared",
        "out",
    ]
    assert names(kernel) == [*older, "gate_up_input_scale", "down_input_scale", "up_alpha"]


def test_a_missing_scale_is_one_and_other_formats_have_none(device):
    kernel, other = (
        device.compile({"op": "quantize", "width": WIDTH, "dtype": "bf16", "to": to}) for to in (NVFP4, operand(32))
    )
    x, given, missing = normal(0, (2, WIDTH), "bf16"), *(blank_quantized(NVFP4, 2, WIDTH) for _ in range(2))
    kernel(x=x, global_scale=scale_of(1), **given)
    kernel(x=x, **missing)
    for name in given:
        assert_same_bits(missing[name], given[name])
    assert names(other) == ["x", "q", "q_scale"]
