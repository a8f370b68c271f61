"""Products by tcgen05, on the simulator and on a B200 or B300."""

import numpy as np
import pytest

from tests.kernels import format_oracle
from tests.kernels.arrays import assert_same_bits, blank, normal
from tests.kernels.gemm_oracle import FP8, MX, gemm, operand, relative_error
from tests.kernels.harness import case_id
from tests.kernels.quantized import assert_quantized, blank_quantized
from tests.kernels.sm120_oracle import PAIRS, BlockScaledProduct, check_every_pair_of_scale_bytes, microscaled, nvfp4
from tests.kernels.test_formats import PRODUCT_ERROR, product

SWIZZLED = {"scale_layout": "swizzled_128x4"}
W4A8, NVFP4 = microscaled("e4m3", "e2m1"), nvfp4(**SWIZZLED)
ROW_SCALES = {side: operand(65536, "f32") for side in "ab"}
KINDS = {
    "mxfp8": MX,
    "w4a8": W4A8,
    "mxfp4": microscaled("e2m1", "e2m1", **SWIZZLED),
    "nvfp4": NVFP4,
    "f32": FP8,
    "rows": ROW_SCALES,
}
FEW = {"swap_ab": True, "tile_m": 128, "tile_n": 8}
STRAIGHT = {"swap_ab": False, "tile_m": 128, "tile_n": 32}
TILES = {
    "few": FEW,
    "straight": STRAIGHT,
    "two_passes": FEW | {"tile_m": 256, "tile_n": 24},
    "pair_of_token_tiles": STRAIGHT | {"multicast_b": True},
    "pair_of_weight_tiles": FEW | {"tile_n": 32, "multicast_a": True},
}


@pytest.fixture
def compile_gemm(device):
    """The family's code runs on both cards."""
    return lambda spec: device.compile(spec, "sm_100f")


def extents(schedule):
    """A tile's tokens and weights."""
    return (schedule["tile_n"], schedule["tile_m"])[:: 1 if schedule["swap_ab"] else -1]


@pytest.mark.parametrize(("turn", "recipe"), list(enumerate(PAIRS.values())), ids=PAIRS)
def test_every_pair_of_types(compile_gemm, turn, recipe):
    """The tiles take turns, such that each type meets each of them on either side."""
    spec = gemm(40, 160, recipe, out="f32", schedule=list(TILES.values())[(turn + turn // 5) % 5])
    BlockScaledProduct(spec, 19, seed=turn).check(compile_gemm(spec))


@pytest.mark.parametrize("recipe", KINDS.values(), ids=KINDS)
def test_every_default_variant(compile_gemm, recipe):
    spec = gemm(136, 576, recipe, out="f32")
    kernel = compile_gemm(spec)
    assert kernel.raw.variants[0].name.split("x")[1] == "8"
    assert kernel.raw.variants[-1].name.endswith("_paired")
    BlockScaledProduct(spec, 19).check_every_variant(kernel)


@pytest.mark.parametrize("schedule", TILES.values(), ids=TILES)
@pytest.mark.parametrize("recipe", [W4A8, NVFP4, FP8], ids=["w4a8", "nvfp4", "f32"])
def test_tiles_in_turn(compile_gemm, recipe, schedule):
    """One block or pair takes several tiles, so every ring wraps. Their number is odd on both sides."""
    tokens, weights = extents(schedule)
    spec = gemm(2 * weights + 8, 288, recipe, schedule=schedule | {"stages": 2})
    BlockScaledProduct(spec, 2 * tokens + 1).check(compile_gemm(spec), sm_limit=2)


@pytest.mark.parametrize("tile", ["few", "straight", "pair_of_weight_tiles"])
@pytest.mark.parametrize("formats", ["bf16", "mxfp4", "awq", "fp8_weights"])
def test_sixteen_bit_tiles_in_turn(compile_gemm, formats, tile):
    schedule = TILES[tile] | {"stages": 2}
    if formats != "bf16" and tile != "pair_of_weight_tiles":
        schedule |= {"swap_ab": True} | ({"tile_m": 64} if tile == "few" else {"tile_m": 256, "tile_k": 256})
    tokens, weights = extents(schedule)
    rows, n, random = 2 * tokens + 1, 2 * weights + 8, np.random.default_rng(0)
    spec = product(formats, n, 352, schedule=schedule)
    kernel, out = compile_gemm(spec), blank((rows, n), "bf16")
    a, x = format_oracle.draw(random, "a", spec["a"], rows, 352)
    b, w = format_oracle.draw(random, "b", spec["b"], n, 352)
    kernel(**a, **b, out=out, sm_limit=2)
    assert relative_error(out, x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize("recipe", KINDS.values(), ids=KINDS)
def test_split_k_over_2880(compile_gemm, recipe):
    spec = gemm(136, 2880, recipe, out="f32", schedule=FEW | {"split_k": 4, "stages": 2})
    BlockScaledProduct(spec, 7).check(compile_gemm(spec), sm_limit=4)


@pytest.mark.parametrize("layout", ["contiguous", "masked", "offsets"])
@pytest.mark.parametrize(
    ("recipe", "tile"),
    [
        (W4A8, "few"),
        (NVFP4, "straight"),
        (MX, "pair_of_weight_tiles"),
        (FP8, "pair_of_weight_tiles"),
        (ROW_SCALES, "few"),
    ],
    ids=["w4a8", "nvfp4", "mxfp8", "f32", "rows"],
)
def test_groups(compile_gemm, layout, recipe, tile):
    spec = gemm(136, 192, recipe, layout=layout, groups=5, schedule=TILES[tile])
    BlockScaledProduct(spec, [3, 0, 129 if tile == "straight" else 35, 8, 1]).check(compile_gemm(spec), sm_limit=2)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (operand(32, scale_layout="packed_i32"), operand(32, **SWIZZLED)),
        (operand(128, **SWIZZLED), operand(64, rows=24, scale_layout="packed_i32")),
        (operand(416), operand(128, rows=128, type="e2m1")),
        (NVFP4["a"], nvfp4(rows=16, scale_layout="packed_i32")["b"]),
        (operand(128), operand(128, "f32", rows=128)),
        (operand(32, "f32", type="e5m2"), operand(416, "f32")),
        (operand(416, "f32"), operand(32, type="e2m1")),
    ],
    ids=case_id,
)
@pytest.mark.parametrize("schedule", [STRAIGHT | {"tile_n": 136}, FEW | {"tile_k": 256}], ids=case_id)
def test_blocks_and_scale_layouts(compile_gemm, a, b, schedule):
    """K ends inside a word of scales, whose padding is NaN."""
    spec = gemm(144, 416, {"a": a, "b": b}, out="f32", schedule=schedule)
    BlockScaledProduct(spec, 9 if schedule["tile_n"] == 8 else 37).check(compile_gemm(spec))


@pytest.mark.parametrize("recipe", [microscaled("e4m3", "e4m3", **SWIZZLED), NVFP4], ids=["mxfp8", "nvfp4"])
@pytest.mark.parametrize("layout", ["dense", "masked"])
def test_swizzled_scales_of_whole_tiles_are_copied(compile_gemm, recipe, layout):
    """The last tile on each side is not whole, and goes through registers."""
    grouping = {"layout": layout, "groups": 2} if layout == "masked" else {}
    spec = gemm(264, 256, recipe, out="f32", schedule=STRAIGHT | {"tile_n": 128, "tile_k": 128}, **grouping)
    BlockScaledProduct(spec, [130, 257] if grouping else 259).check(compile_gemm(spec), sm_limit=1)


@pytest.mark.parametrize("element", ["e4m3", "e2m1"])
def test_every_pair_of_scale_bytes(compile_gemm, element):
    spec = gemm(256, 32, microscaled(element, element), out="f32", schedule=STRAIGHT | {"tile_n": 256})
    check_every_pair_of_scale_bytes(compile_gemm(spec), spec)


@pytest.mark.parametrize("recipe", [W4A8, FP8], ids=["w4a8", "f32"])
def test_batch_invariant_rows(compile_gemm, recipe):
    spec = gemm(16, 1024, recipe, out="f32", batch_invariant=True)
    first, *others = BlockScaledProduct(spec, 9).check_every_variant(compile_gemm(spec))
    for out in others:
        assert_same_bits(out, first)


@pytest.mark.parametrize(
    "schedule",
    [FEW | {"tile_m": 256, "split_k": 2}, STRAIGHT | {"tile_n": 64}, TILES["pair_of_weight_tiles"] | {"tile_m": 256}],
    ids=case_id,
)
def test_epilogues_up_to_the_next_operand(compile_gemm, schedule):
    epilogue, to = {"bias": True, "gate": {}}, nvfp4()["a"]
    spec = gemm(320, 128, nvfp4(), layout="offsets", groups=2, epilogue=epilogue, schedule=schedule)
    plain, fused = compile_gemm(spec), compile_gemm(spec | {"epilogue": epilogue | {"quantize": to}})
    operands = BlockScaledProduct(spec, [19, 3])
    live = operands.groups >= 0
    inputs = operands.inputs() | {"bias": normal(1, (2, 320), "bf16"), "alpha": 2.0**-10}
    out, outputs = operands.blank(160), blank_quantized(to, len(live), 160)
    plain(**inputs, out=out)
    fused(**inputs, **outputs)

    biased = 2.0**-10 * operands.exact() + inputs["bias"][operands.groups[live]].astype(np.float64)
    gate, up = np.split(biased, 2, axis=1)
    assert relative_error(out[live], gate / (1 + np.exp(-gate)) * up) < 3e-3
    assert_quantized(to, out[live], *(tensor[live] for tensor in outputs.values()))


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", KINDS.values(), ids=KINDS)
def test_a_models_shape_fills_a_gpu(compile_gemm, recipe):
    spec = gemm(2112, 2880, recipe, layout="offsets", groups=2)
    BlockScaledProduct(spec, [1001, 7]).check_every_variant(compile_gemm(spec))
