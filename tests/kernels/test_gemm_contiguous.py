"""In the contiguous layout every row gets its own group's product, wherever its run starts."""

import numpy as np
import pytest

from tests.kernels.gemm_oracle import FP8, MX, Product, gemm
from tests.kernels.harness import case_id
from tests.kernels.sm120_oracle import BlockScaledProduct, nvfp4

GROUPS = 4
PADDING = (-1, -1, GROUPS, -(2**31), 2**31 - 1)


def runs(*pairs):
    return np.concatenate([np.full(length, group) for group, length in pairs])


def packed(counts, alignment):
    return runs(*(run for group, count in enumerate(counts) for run in ((group, count), (-1, -count % alignment))))


def random_runs(seed, rows):
    random, pairs = np.random.default_rng(seed), []
    while sum(length for _, length in pairs) < rows:
        group = random.choice(PADDING) if random.random() < 0.4 else random.integers(GROUPS)
        pairs.append((group, random.choice((1, 7, 30, 64, 100, 200))))
    return runs(*pairs)[:rows]


PACKINGS = {
    "at 64": packed([60, 130, 0, 70], 64),
    "at 128": runs((0, 60), (-1, 68), (1, 130), (-1, 100), (2, 3), (-1, 23), (3, 70), (0, 9), (-1, 190)),
    "again after padding": runs((0, 60), (-1, 4), (0, 50), (-1, 3), (0, 20)),
    "after padding": runs((-1, 3), (2, 5), (-1, 250), (1, 9), (GROUPS, 2), (1, 1)),
    "inside another": runs((3, 20), (1, 1), (3, 120)),
}
PLANS = [
    (FP8, {"swap_ab": True, "tile_m": 64, "tile_n": 16, "split_k": 2}),
    (FP8, {"swap_ab": True, "tile_m": 64, "tile_n": 96}),
    (FP8, {"tile_m": 64, "tile_n": 16, "pingpong": True}),
    (FP8, {"tile_m": 128, "tile_n": 16, "multicast_b": True}),
    (FP8, {"tile_m": 192, "tile_n": 16, "multicast_a": True}),
    (MX, {"widen": True, "tile_m": 128, "tile_n": 256}),
]


@pytest.mark.parametrize(("recipe", "schedule"), PLANS, ids=[case_id(plan) for _, plan in PLANS])
def test_any_packing(device, recipe, schedule):
    """One wave of blocks does not look for padding, and a few blocks do."""
    spec = gemm(40, 64, recipe, layout="contiguous", groups=GROUPS, schedule=schedule)
    kernel = device.compile(spec)
    for ids in *PACKINGS.values(), random_runs(len(str(schedule)), 400):
        Product(spec, ids).check(kernel)
        Product(spec, ids).check(kernel, sm_limit=2)


@pytest.mark.parametrize(
    ("arch", "recipe", "oracle"),
    [("sm_90a", FP8, Product), *((arch, nvfp4(), BlockScaledProduct) for arch in ("sm_100a", "sm_120a"))],
)
def test_every_variant(device, arch, recipe, oracle):
    spec = gemm(16, 64, recipe, layout="contiguous", groups=GROUPS)
    kernel = device.compile(spec, arch)
    for variant in kernel.variants:
        oracle(spec, PACKINGS["at 64"]).check(kernel, variant=variant, sm_limit=1)
        oracle(spec, random_runs(variant, 300)).check(kernel, variant=variant, sm_limit=1)


def test_runs_across_the_schedulers_batches(device):
    """It numbers the tiles of 4096 rows at a time. Blocks that find no tile share the search for the last run."""
    spec = gemm(40, 32, layout="contiguous", groups=GROUPS, schedule={"tile_m": 128, "tile_n": 8})
    ids = runs((-1, 1984), (0, 200), (-1, 1848), (1, 260), (-1, 4000), (2, 3))
    kernel = device.compile(spec)
    for sms in 3, 100:
        Product(spec, ids).check(kernel, sm_limit=sms)
