"""Under stream-K, a cluster shares the k of the tiles that are left after the full waves."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, bits, normal
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm
from tests.kernels.harness import case_id

TILE = {"tile_m": 64, "tile_n": 32}
SCHEDULES = [
    TILE | {"stream_k": 2},
    TILE | {"stream_k": 4, "loaders": 1},
    {"swap_ab": True, "tile_m": 64, "tile_n": 8, "tile_k": 256, "stream_k": 2},
]
PER_CHANNEL = FP8 | {"b": FP8["b"] | {"block": [1, 672]}}


@pytest.mark.parametrize("schedule", SCHEDULES, ids=case_id)
def test_every_remainder_of_a_wave(device, schedule):
    spec = gemm(168, 672, schedule=schedule)
    kernel = device.compile(spec)
    for rows, sms in [(1, 8), (5, 4), (9, 4), (20, 2), (70, 8), (130, 8), (130, 3)]:
        Product(spec, rows).check(kernel, sm_limit=sms)


@pytest.mark.parametrize("layout", ["masked", "offsets"])
@pytest.mark.parametrize("recipe", [FP8, MX, PER_CHANNEL], ids=["fp8", "mx", "per_channel"])
def test_groups(device, layout, recipe):
    spec = gemm(96, 672, recipe, layout=layout, groups=4, schedule=SCHEDULES[0])
    for counts in ([3, 0, 70, 0], [0, 0, 0, 0], [1, 2, 3, 4]):
        Product(spec, counts).check(device.compile(spec), sm_limit=4)


def test_only_the_last_wave_has_another_order_and_it_is_always_the_same(device):
    spec = gemm(160, 1024, out="f32", schedule=SCHEDULES[0])
    shared, whole = device.compile(spec), device.compile(spec | {"schedule": TILE})
    product = Product(spec, 64)
    first, again, plain = outs = [product.blank() for _ in range(3)]
    for kernel, out in zip((shared, shared, whole), outs, strict=True):
        kernel(**product.inputs(), out=out, sm_limit=4)
    assert_same_bits(first, again)
    assert_same_bits(first[:, :128], plain[:, :128])
    assert np.any(bits(first[:, 128:]) != bits(plain[:, 128:]))


def test_a_shared_tile_is_added_once_in_place(device):
    spec = gemm(96, 512, out="f32", epilogue={"accumulate": True}, schedule=SCHEDULES[0])
    product, c = Product(spec, 50), normal(3, (50, 96), "f32")
    want = product.exact() + c
    device.compile(spec)(**product.inputs(), c=c, out=c, sm_limit=2)
    product.assert_close(c, want)
