"""A product is right at every size, whichever plan and whichever width of a tile that size takes."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm
from tests.kernels.harness import case_id

NARROWING = [
    {"tile_m": 128, "tile_n": 128, "narrowest": 8},
    {"tile_m": 64, "tile_n": 64, "narrowest": 16, "pingpong": True},
    {"swap_ab": True, "tile_m": 128, "tile_n": 64, "narrowest": 8, "weight_loader": True, "prefetch": 2},
]
# On both sides of every width, and of a whole tile.
COUNTS = [8, 9, 16, 0, 17, 33, 48, 49, 64, 65, 129, 1]


@pytest.mark.parametrize("layout", ["contiguous", "masked", "offsets"])
@pytest.mark.parametrize("schedule", NARROWING, ids=case_id)
def test_each_tile_takes_the_width_of_its_group(device, layout, schedule):
    spec = gemm(136, 288, layout=layout, groups=len(COUNTS), schedule=schedule)
    Product(spec, COUNTS).check(device.compile(spec), sm_limit=3)


def test_narrow_tiles_with_short_sums(device):
    spec = gemm(128, 160, MX, layout="offsets", groups=len(COUNTS), schedule=NARROWING[1])
    Product(spec, COUNTS).check(device.compile(spec), sm_limit=2)


def test_a_narrow_tile_gives_a_row_the_same_bits(device):
    spec = gemm(128, 384, layout="offsets", groups=len(COUNTS), out="f32", schedule=NARROWING[0])
    narrow, wide = device.compile(spec), device.compile(spec | {"schedule": {"tile_m": 128, "tile_n": 128}})
    product = Product(spec, COUNTS)
    outs = product.blank(), product.blank()
    for kernel, out in zip((narrow, wide), outs, strict=True):
        kernel(**product.inputs(), out=out)
    assert_same_bits(*outs)


@pytest.mark.parametrize("width", [40, 48, 112])
def test_tiles_of_odd_widths_at_every_tail(device, width):
    spec = gemm(3 * width + 8, 256, schedule={"tile_m": 64, "tile_n": width, "loaders": 1})
    kernel = device.compile(spec)
    for rows in (1, 16, 17, 48, 49, 63, 65, 130):
        Product(spec, rows).check(kernel)


def test_a_last_tile_does_not_add_twice_in_place(device):
    spec = gemm(64, 128, out="f32", epilogue={"accumulate": True}, schedule={"tile_m": 64, "tile_n": 64})
    kernel, product = device.compile(spec), Product(spec, 70)
    c = normal(3, (70, 64), "f32")
    want = product.exact() + c
    kernel(**product.inputs(), c=c, out=c, sm_limit=1)
    product.assert_close(c, want)


def test_constant_weights(device):
    spec = gemm(136, 1056, constant_weights=True)
    kernel = device.compile(spec)
    for rows in (3, 70):
        Product(spec, rows).check(kernel)


WEIGHTS_FROM_A_STAGE = """
!a = tensor<?x256xf8E4M3FN>
!sa = tensor<?x2xf32>
!b = tensor<64x256xf8E4M3FN>
!sb = tensor<1x2xf32>
fuse.kernel @k(%a: !a, %a_scale: !sa, %wide: tensor<64x256xf32>, %b_scale: !sb) -> (out: tensor<?x64xf32>) {
  %codes = fuse.convert %wide : tensor<64x256xf32> -> !b
  %b = fuse.stage "weights" %codes : !b
  %p, %groups = fuse.scaled_matmul dense %a * %a_scale block 128, %b * %b_scale block [128, 128]
      : !a, !sa, !b, !sb -> tensor<?x64xf32>
  fuse.return %p : tensor<?x64xf32>
}"""


def test_weights_that_the_stage_before_writes_are_not_read_early(device):
    kernel, spec = device.compile({"mlir": WEIGHTS_FROM_A_STAGE}), gemm(64, 256, FP8, out="f32")
    for seed in range(4):
        product, out = Product(spec, 5, seed), blank((5, 64), "f32")
        inputs = product.inputs()
        kernel(wide=place(inputs.pop("b").astype(np.float32)), **inputs, out=out)
        product.assert_close(out)


BIAS_FROM_A_STAGE = """
!a = tensor<?x128xbf16>
!b = tensor<2x64x128xbf16>
!bias = tensor<2x64xf32>
!out = tensor<?x64xf32>
fuse.kernel @k(%a: !a, %b: !b, %half: !bias, %offsets: tensor<3xi32>) -> (out: !out)
    attributes {schedule = {swap_ab = true, tile_m = 64, tile_n = 8}} {
  %twice = arith.addf %half, %half : !bias
  STAGE
  %p, %groups = fuse.matmul offsets %a, %b by GROUPS : tensor<3xi32> : !a, !b -> !out
  %own = fuse.gather %s#0[%groups] : !bias, tensor<?xi32> -> !out
  %sum = arith.addf %p, %own : !out
  fuse.return %sum : !out
}"""


@pytest.mark.parametrize(
    ("stage", "groups"),
    [
        ('%s = fuse.stage "bias" %twice : !bias', "%offsets"),
        (
            "%same = arith.maxsi %offsets, %offsets : tensor<3xi32>\n"
            '%s:2 = fuse.stage "bias" %twice, %same : !bias, tensor<3xi32>',
            "%s#1",
        ),
    ],
    ids=["constant_groups", "late_groups"],
)
def test_a_bias_that_the_stage_before_writes_is_not_read_early(device, stage, groups):
    kernel = device.compile({"mlir": BIAS_FROM_A_STAGE.replace("STAGE", stage).replace("GROUPS", groups)})
    for seed in range(4):
        random, out = np.random.default_rng(seed), blank((5, 64), "f32")
        a, b, half = (random.integers(-3, 4, shape) for shape in [(5, 128), (2, 64, 128), (2, 64)])
        offsets = place(np.int32([0, 2, 5]))
        kernel(a=place(a, "bf16"), b=place(b, "bf16"), half=place(half, "f32"), offsets=offsets, out=out)
        want = [row @ b[group].T + 2 * half[group] for row, group in zip(a, [0, 0, 1, 1, 1], strict=True)]
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize(
    ("k", "schedule"),
    [
        (1280, {"tile_m": 128, "tile_n": 64}),
        (1504, {"tile_m": 64, "tile_n": 32, "tile_k": 256, "loaders": 1}),
        (768, {"tile_m": 128, "tile_n": 256, "multicast_b": True}),
    ],
    ids=["pairs", "deep", "wide"],
)
def test_token_scales_give_the_same_bits_in_every_layout(device, k, schedule):
    spec = gemm(264, k, schedule=schedule)
    kernel = device.compile(spec)
    for rows in (40, 132):
        product = Product(spec, rows)
        scales, outs = product.scales["a"], []
        for stored in (place(scales), place(scales, pad=4), place(scales, shift=1), place(scales.T).T):
            outs.append(product.blank())
            kernel(**product.inputs() | {"a_scale": stored}, out=outs[-1], sm_limit=2)
            assert_same_bits(outs[-1], outs[0])
        product.assert_close(outs[0])
