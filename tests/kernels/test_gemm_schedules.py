"""Every parameter of the matmul schedule gives the right product."""

import pytest

from tests.kernels.arrays import place
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm, operand
from tests.kernels.harness import case_id

SWAPPED = {"swap_ab": True}
PLANS = [
    {"tile_m": 128, "tile_n": 128},
    {"tile_m": 128, "tile_n": 256, "multicast_b": True},
    {"tile_m": 256, "tile_n": 128, "multicast_a": True, "raster": 2},
    {"tile_m": 128, "tile_n": 176},
    {"tile_m": 64, "tile_n": 64, "pingpong": True, "stages": 2},
    {"tile_m": 128, "tile_n": 64, "split_k": 2},
    SWAPPED | {"tile_m": 64, "tile_n": 8, "split_k": 4, "streaming": True},
    SWAPPED | {"tile_m": 64, "tile_n": 16, "tile_k": 256, "loaders": 7, "stages": 7},
    SWAPPED | {"tile_m": 64, "tile_n": 8, "pingpong": True},
    SWAPPED | {"tile_m": 256, "tile_n": 64},
    SWAPPED | {"tile_m": 128, "tile_n": 24, "split_k": 3},
]
MX_PLANS = [
    {"tile_m": 64, "tile_n": 64},
    SWAPPED | {"tile_m": 128, "tile_n": 16, "blocks_per_sm": 2},
    {"widen": True, "tile_m": 256, "tile_n": 128, "multicast_b": True},
    {"widen": True, "tile_m": 128, "tile_n": 32, "split_k": 2},
    {"widen": True, "tile_m": 128, "tile_n": 256, "multicast_a": True},
]


@pytest.mark.parametrize("schedule", PLANS, ids=case_id)
def test_dense_with_tails(device, schedule):
    spec = gemm(264, 672, schedule=schedule)
    Product(spec, 21 if schedule["tile_n"] <= 16 else 261).check(device.compile(spec), sm_limit=4)


@pytest.mark.parametrize("schedule", MX_PLANS, ids=case_id)
def test_mx_with_tails(device, schedule):
    spec = gemm(136, 352, MX, schedule=schedule)
    Product(spec, 141 if schedule["tile_n"] > 32 else 37).check(device.compile(spec), sm_limit=2)


@pytest.mark.parametrize("layout", ["contiguous", "masked", "offsets"])
@pytest.mark.parametrize(
    ("recipe", "schedule"),
    [(FP8, PLANS[1]), (FP8, PLANS[6]), (FP8, PLANS[10]), (MX, MX_PLANS[4])],
    ids=["pairs", "split", "thirds", "widened"],
)
def test_groups(device, layout, recipe, schedule):
    spec = gemm(72, 256, recipe, layout=layout, groups=5, schedule=schedule)
    counts = [3, 0, 17, 8, 1] if "split_k" in schedule else [131, 0, 5, 385, 2]
    Product(spec, counts).check(device.compile(spec), sm_limit=4)


@pytest.mark.parametrize(
    ("layout", "rows", "k", "recipe", "schedule"),
    [
        ("dense", 261, 672, FP8, PLANS[1]),
        ("dense", 132, 640, FP8, {"tile_m": 64, "tile_n": 96, "split_k": 4}),
        ("dense", 132, 768, {"a": operand(256, "f32"), "b": FP8["b"]}, PLANS[4]),
        ("dense", 68, 128 * 35, FP8, {"tile_m": 64, "tile_n": 192}),
        ("contiguous", [131, 0, 5], 256, FP8, PLANS[1]),
        ("masked", [131, 0, 5], 256, FP8, PLANS[0]),
        ("offsets", [3, 132, 2, 130], 256, FP8, {"tile_m": 64, "tile_n": 64}),
    ],
    ids=["tail", "stages beyond k", "long blocks", "long k", "contiguous", "masked", "offsets"],
)
def test_token_scales_that_are_copied_in_bulk(device, layout, rows, k, recipe, schedule):
    """They are M-major, in columns that are aligned. A tile that starts between or ends beyond them is loaded."""
    spec = gemm(
        264, k, recipe, schedule=schedule, **{} if layout == "dense" else {"layout": layout, "groups": len(rows)}
    )
    kernel, product = device.compile(spec), Product(spec, rows)
    scales, out = product.scales["a"], product.blank()
    columns = place(scales.swapaxes(-1, -2), pad=-scales.shape[-2] % 4).swapaxes(-1, -2)
    assert columns.strides[-2] == 4
    assert columns.strides[-1] % 16 == 0
    kernel(**product.inputs() | {"a_scale": columns}, out=out, sm_limit=4)
    product.assert_close(out)
