"""The contract of `scaled_gemm`, on every variant that a spec gets by default."""

import numpy as np
import pytest
import warpsmith

from tests.kernels.arrays import assert_same_bits, assert_unwritten, bits, place
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm, operand
from tests.kernels.harness import case_id

FEW = {"swap_ab": True, "tile_m": 64, "tile_n": 16}
MANY = {"tile_m": 128, "tile_n": 64}
WIDENED = {"widen": True, "tile_m": 128, "tile_n": 64}


@pytest.mark.parametrize("recipe", [FP8, MX], ids=["fp8", "mx"])
def test_every_variant_takes_every_m(device, recipe):
    spec = gemm(136, 288, recipe)
    kernel = device.compile(spec)
    for rows in 1, 35:
        Product(spec, rows, seed=rows).check_every_variant(kernel)
    kernel(**Product(spec, 0).inputs(), out=Product(spec, 0).blank())


@pytest.mark.parametrize(
    ("a", "b", "schedule"),
    [
        (operand(128, "f32"), operand(128, "f32"), MANY),
        (operand(128, "f32"), operand(416, "f32"), MANY),
        (operand(416, "f32"), operand(416, "f32"), FEW | {"pingpong": True}),
        (operand(128), operand(128, "f32", rows=128), FEW),
        (operand(256), operand(128, rows=128), MANY),
        (operand(64, "f32", type="e5m2"), operand(32, rows=24), FEW),
        (operand(128, scale_layout="packed_i32"), operand(32, scale_layout="swizzled_128x4"), FEW),
        (operand(32, scale_layout="swizzled_128x4"), operand(32, scale_layout="packed_i32"), WIDENED),
        (operand(128), operand(384), FEW | {"tile_k": 256}),
    ],
)
def test_recipes(device, a, b, schedule):
    spec = gemm(152, 416, {"a": a, "b": b}, layout="masked", groups=2, out="f32", schedule=schedule)
    Product(spec, [7, 131 if schedule is WIDENED else 18]).check(device.compile(spec))


@pytest.mark.parametrize("storage", ["packed_i32", "swizzled_128x4"])
@pytest.mark.parametrize("rows", [64, 128])
def test_packed_scales_that_are_read_in_pairs(device, storage, rows):
    spec = gemm(
        136, 448, {"a": operand(32), "b": operand(32, rows=rows, scale_layout=storage)}, schedule={"tile_n": 128}
    )
    Product(spec, 5).check(device.compile(spec))


def test_swizzled_scales_must_be_contiguous(device):
    spec = gemm(8, 32, {"a": operand(32, scale_layout="swizzled_128x4"), "b": operand(32)}, schedule=FEW)
    kernel, product = device.compile(spec), Product(spec, 1)
    inputs = product.inputs()
    with pytest.raises(ValueError, match="a_scale is swizzled, so it must be contiguous, but has the stride 2"):
        kernel(**inputs | {"a_scale": place(inputs["a_scale"], step=2)}, out=product.blank())


@pytest.mark.parametrize("layout", [{"transposed": True, "pad": 3}, {"step": 2, "shift": 1}], ids=case_id)
@pytest.mark.parametrize("recipe", [FP8, MX], ids=["fp8", "mx"])
def test_scales_take_any_strides(device, recipe, layout):
    spec = gemm(136, 288, recipe)
    kernel, product = device.compile(spec), Product(spec, 11)
    for variant in kernel.variants[0], kernel.variants[-1]:
        out = product.blank(pad=8)
        kernel(**product.inputs(**layout), out=out, variant=variant)
        product.assert_close(out)


@pytest.mark.parametrize("layout", ["contiguous", "masked", "offsets"])
def test_long_runs_of_empty_groups(device, layout):
    spec = gemm(16, 64, layout=layout, groups=300, schedule=FEW)
    kernel = device.compile(spec)
    for live in {0: 2, 255: 1, 256: 40, 299: 3}, {170: 1}:
        Product(spec, [live.get(group, 0) for group in range(300)]).check(kernel, sm_limit=3)
    if layout != "contiguous":
        Product(spec, [0] * 300, capacity=4).check(kernel)


@pytest.mark.parametrize("schedule", [FEW, MANY | {"multicast_b": True}, WIDENED], ids=case_id)
@pytest.mark.parametrize(
    ("layout", "name", "wild"),
    [
        ("masked", "counts", [2**31 - 1, -(2**31), 21]),
        ("offsets", "offsets", [-5, 2**31 - 1, -(2**31), 4]),
        ("contiguous", "group_ids", [3] * 128 + [-(2**31)] * 128 + [2**31 - 1] * 128),
    ],
    ids=["masked", "offsets", "contiguous"],
)
def test_wild_routing_stays_inside_the_tensors(device, layout, name, wild, schedule):
    spec = gemm(24, 64, MX, layout=layout, groups=3, schedule=schedule)
    kernel, product = device.compile(spec), Product(spec, [20, 20, 20])
    out = product.blank()
    kernel(**product.inputs() | {name: place(wild, "i32")}, out=out)
    if layout == "masked":
        product.groups[1] = -1
        product.assert_close(out)
    elif layout == "contiguous":
        assert_unwritten(out)


@pytest.mark.parametrize("schedule", [FEW, MANY, WIDENED], ids=case_id)
@pytest.mark.parametrize("code", [2.0**-9, 448.0])
def test_every_pair_of_scale_bytes(device, schedule, code):
    spec = gemm(256, 64, MX, out="f32", schedule=schedule)
    kernel, product = device.compile(spec), Product(spec, 256)
    for side in "ab":
        product.codes[side][...] = [code] * 32 + [0] * 32
        product.scales[side][...] = np.arange(256)[:, None]
    out = product.blank()
    kernel(**product.inputs(), out=out)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(out, product.exact().astype(np.float32), rtol=1e-6, atol=2.0**-149)


@pytest.mark.parametrize(("token_byte", "weight_byte"), [(6, 243), (249, 0), (5, 243), (250, 3), (10, 244), (0, 254)])
def test_widening_at_the_edges_of_bf16(device, token_byte, weight_byte):
    spec = gemm(256, 64, MX, out="f32", schedule=WIDENED)
    kernel, product = device.compile(spec), Product(spec, 4)
    for side, byte in ("a", token_byte), ("b", weight_byte):
        product.codes[side][...], product.scales[side][...] = 0, byte
        product.codes[side][:, 37] = np.resize([2.0**-9, 448.0, -7 * 2.0**-9], len(product.codes[side]))
    out = product.blank()
    kernel(**product.inputs(), out=out)
    np.testing.assert_array_equal(out, product.exact())


@pytest.mark.parametrize("schedule", [FEW, MANY, WIDENED], ids=case_id)
def test_a_nan_stays_in_its_row_or_column(device, schedule):
    spec = gemm(256, 64, MX, out="f32", schedule=schedule)
    kernel, product = device.compile(spec), Product(spec, 6)
    product.codes["a"][1, 5] = product.codes["b"][2, 40] = np.nan
    product.scales["a"][4, 1] = product.scales["b"][130, 0] = 0xFF
    product.codes["a"][0, :32] = product.scales["a"][0, 0] = 0
    out, want = product.blank(), product.exact()
    kernel(**product.inputs(), out=out)
    np.testing.assert_array_equal(np.isnan(out), np.isnan(want))
    product.assert_close(np.nan_to_num(out), np.nan_to_num(want))


@pytest.mark.parametrize("recipe", [FP8, MX], ids=["fp8", "mx"])
def test_batch_invariant_rows(device, recipe):
    spec = gemm(64, 1024, recipe, out="f32", batch_invariant=True)
    kernel, product = device.compile(spec), Product(spec, 19)
    first, *others = product.check_every_variant(kernel)
    for out in others:
        assert_same_bits(out, first)
    inputs, alone = product.inputs(), product.blank()[:1]
    kernel(**inputs | {name: inputs[name][13:14] for name in ("a", "a_scale")}, out=alone)
    np.testing.assert_array_equal(bits(alone[0]), bits(first[13]))


def test_expected_m_picks_the_variant(device):
    spec = gemm(64, 128, layout="masked", groups=2)
    kernel, product = device.compile(spec), Product(spec, [2, 70], capacity=128)
    for hint in 0, 1, 1000:
        product.check(kernel, expected_m=hint)
    if device.name == "sim":
        chosen = [kernel.raw.plan(**product.inputs(), out=product.blank(), expected_m=m).variant.index for m in (1, 0)]
        assert chosen[0] == 0 < chosen[1]


@pytest.mark.parametrize("name", ["a", "b", "out"])
@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"shift": 4}, "address .* multiple of 16"),
        ({"pad": 2}, "stride .* multiple of 16"),
        ({"step": 2}, "contiguous"),
    ],
    ids=["address", "stride", "step"],
)
def test_what_tma_cannot_take_is_refused(device, name, layout, message):
    spec = gemm(136, 288)
    kernel, product = device.compile(spec), Product(spec, 3)
    arguments = product.inputs() | {"out": product.blank()}
    with pytest.raises(warpsmith.Error, match=f": {name} must .*{message}"):
        kernel(**arguments | {name: place(arguments[name], **layout)})
