"""Stacked gate and up: each with scale blocks of its own, as checkpoints have them, or quantised as one matrix."""

import numpy as np
import pytest
import warpsmith

from tests.kernels import moe_oracle
from tests.kernels.arrays import blank, normal, place
from tests.kernels.gemm_oracle import FP8, Product, dequantize, gemm, operand, relative_error, store_scales

HIDDEN = 128
BYTES = {"a": operand(128), "b": operand(128, rows=128)}
RECIPES = {
    "fp8": FP8,
    "bytes": BYTES,
    "packed": BYTES | {"b": operand(128, rows=128, scale_layout="packed_i32")},
    "64x64": {"a": operand(64, "f32"), "b": operand(64, "f32", rows=64)},
    "48x32": {"a": operand(32), "b": operand(32, rows=48)},
    "tensor": {"a": operand(4096, "f32"), "b": operand(4096, "f32", rows=4096)},
}
LAYERS = [
    *(("sm_90a", "fp8", width) for width in (32, 64, 96, 160, 192, 224)),
    *(("sm_120a", "fp8", width) for width in (64, 224)),
    *(("sm_120a", "bytes", width) for width in (96, 160)),
    ("sm_100a", "fp8", 224),
    ("sm_100a", "bytes", 160),
    ("sm_90a", "packed", 160),
    ("sm_90a", "64x64", 96),
    ("sm_120a", "48x32", 64),
    ("sm_90a", "tensor", 160),
]


def draw(recipe, n, k, stacked):
    """Codes, scales and values of two experts, each `stacked` matrices that were quantised one by one."""
    spec = gemm(n // stacked, k, recipe, layout="offsets", groups=2)
    parts = [Product(spec, [0, 0], seed) for seed in range(stacked)]
    parts = [(each.codes["b"], each.scales["b"]) for each in parts]
    parts = [(*each, dequantize(*each, recipe["b"]["block"])) for each in parts]
    codes, scales, values = (np.concatenate(arrays, 1) for arrays in zip(*parts, strict=True))
    return place(codes), store_scales(scales, recipe["b"]), values


def layer_spec(recipe, width):
    return {"op": "moe_layer", "routed": {"experts": 2, "top_k": 1}, "hidden": HIDDEN, "intermediate": width, **recipe}


def layer_error(kernel, spec, stacked):
    width = spec["intermediate"]
    gate_up, down = draw(spec, 2 * width, HIDDEN, stacked), draw(spec, HIDDEN, width, 1)
    x, ids, weights = normal(0, (3, HIDDEN), "bf16", 0.3), place([[1], [0], [1]], "i32"), place([[1]] * 3, "f32")
    out = blank(x.shape, "bf16")
    matrices = {"gate_up": gate_up[0], "gate_up_scale": gate_up[1], "down": down[0], "down_scale": down[1]}
    kernel(x=x, ids=ids, weights=weights, out=out, **matrices)
    return relative_error(out, moe_oracle.layer(spec, x, weights, ids, lambda g: (gate_up[2][g], down[2][g])))


@pytest.mark.parametrize(("arch", "recipe", "width"), LAYERS)
def test_a_layer_reads_whichever_form_the_shape_shows(device, arch, recipe, width):
    spec = layer_spec(RECIPES[recipe], width)
    kernel, rows = device.compile(spec, arch), spec["b"]["block"][0]
    assert layer_error(kernel, spec, stacked=2) < 1e-2
    if width % rows <= rows // 2:
        assert layer_error(kernel, spec, stacked=1) < 1e-2


def test_a_key_asks_for_joint_scales_of_the_same_shape(device):
    spec = layer_spec(FP8, 96) | {"stacked_scales": "joint"}
    assert layer_error(device.compile(spec), spec, stacked=1) < 1e-2


def test_any_other_number_of_rows_is_refused(device):
    kernel = device.compile(layer_spec(FP8, 160))
    with pytest.raises(warpsmith.ArgumentError, match=r"gate_up_scale has shape \[2, 5, 1\], expected \[2, 4, 1\]"):
        layer_error(lambda **given: kernel(**given | {"gate_up_scale": blank((2, 5, 1), "f32")}), kernel.raw.spec, 2)


@pytest.mark.parametrize(
    ("arch", "recipe", "n", "gated"),
    [
        ("sm_90a", "fp8", 192, True),
        ("sm_90a", "fp8", 336, False),
        ("sm_90a", "48x32", 112, True),
        ("sm_120a", "bytes", 448, False),
    ],
)
def test_every_variant_of_a_gemm(device, arch, recipe, n, gated):
    keys = {"layout": "offsets", "groups": 2, "out": "f32", "epilogue": {"gate": {}} if gated else {}}
    spec = gemm(n, HIDDEN, RECIPES[recipe], stacked_scales="separate", **keys)
    kernel, product = device.compile(spec, arch), Product(spec, [2, 1])
    b, b_scale, values = draw(RECIPES[recipe], n, HIDDEN, 2)
    a = dequantize(product.codes["a"][1:4], product.scales["a"][1:4], spec["a"]["block"])
    want = np.einsum("mk,mnk->mn", a, values[[0, 0, 1]])
    want = moe_oracle.gated_activation({}, want)[0] if gated else want
    for variant in kernel.variants:
        out = product.blank(want.shape[1])
        kernel(**product.inputs() | {"b": b, "b_scale": b_scale}, out=out, variant=variant)
        assert relative_error(out[1:4], want) < 2e-3
