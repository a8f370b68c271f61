"""Split-K on decoded weights, where the blocks exchange their sums as the accumulators lie."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, assert_unwritten, blank, place
from tests.kernels.format_oracle import draw, relative_error
from tests.kernels.gemm_oracle import operand
from tests.kernels.harness import case_id
from tests.kernels.quantized import assert_quantized, blank_quantized
from tests.kernels.test_formats import PRODUCT_ERROR, assert_gates_and_accumulates_in_place, product


def tile(weights, tokens, blocks, **keys):
    return {"swap_ab": True, "tile_m": weights, "tile_n": tokens, "split_k": blocks, **keys}


@pytest.mark.parametrize(
    ("formats", "schedule"),
    [
        ("int4", tile(64, 16, 2)),
        ("awq", tile(128, 48, 3, tma_store=False)),
        ("nvfp4", tile(256, 64, 8)),
        ("mxfp4", tile(192, 96, 4, warpgroups=3)),
        ("fp8_weights", tile(128, 80, 2)),
        ("mxfp4_fp8", tile(128, 144, 2, pass_n=72, in_flight=2, scale_loaders=2)),
    ],
)
def test_tails_and_several_tiles_for_each_cluster(device, formats, schedule):
    """With three rows, all blocks but the first have nothing to store."""
    spec, random = product(formats, 264, 1120, schedule=schedule), np.random.default_rng(0)
    kernel = device.compile(spec)
    b, w = draw(random, "b", spec["b"], 264, 1120)
    for rows in 3, schedule["tile_n"] + 13:
        (a, x), out = draw(random, "a", spec["a"], rows, 1120), blank((rows, 264), "bf16", pad=8)
        kernel(**a, **b, out=out, sm_limit=schedule["split_k"])
        assert max(map(relative_error, out, x @ w.T)) < PRODUCT_ERROR


def test_a_row_has_the_same_bits_whichever_block_finishes_it(device):
    """The last tile moves back, so two blocks may store one row."""
    spec, random = product("int4", 64, 768, out="f32", schedule=tile(64, 24, 3)), np.random.default_rng(1)
    (a, _), (b, _) = draw(random, "a", spec["a"], 8, 768), draw(random, "b", spec["b"], 64, 768)
    out = blank((24, 64), "f32")
    device.compile(spec)(a=place(np.tile(a["a"], (3, 1))), **b, out=out)
    assert np.isfinite(out).all()
    assert_same_bits(out, np.tile(out[:8], (3, 1)))


@pytest.mark.parametrize("schedule", [tile(128, 48, 2, warpgroups=2), tile(256, 48, 3)], ids=case_id)
def test_gating_and_accumulating_in_place(device, schedule):
    assert_gates_and_accumulates_in_place(device, "mxfp4", (61, 272, 512), schedule, seed=2)


def test_quantising_across_warps(device):
    spec, to = product("int4", 256, 512, schedule=tile(128, 32, 2)), operand(128, "f32")
    plain, fused = device.compile(spec), device.compile(spec | {"epilogue": {"quantize": to}})
    random = np.random.default_rng(3)
    (a, _), (b, _) = draw(random, "a", spec["a"], 45, 512), draw(random, "b", spec["b"], 256, 512)
    out, outputs = blank((45, 256), "bf16"), blank_quantized(to, 45, 256)
    plain(**a, **b, out=out)
    fused(**a, **b, **outputs)
    assert_quantized(to, out, *outputs.values())


def test_a_share_ends_with_its_group(device):
    """The groups end in the second block's share, in the first's, and with a whole tile."""
    counts, random = [45, 0, 5, 64], np.random.default_rng(4)
    spec = product("mxfp4", 136, 512, layout="offsets", groups=4, schedule=tile(128, 64, 2))
    (a, x), (b, w) = draw(random, "a", spec["a"], 120, 512), draw(random, "b", spec["b"], 4, 136, 512)
    groups, out = np.repeat(range(4), counts), blank((120, 136), "bf16")
    device.compile(spec)(**a, **b, offsets=place(np.int32(np.cumsum([0, *counts]))), out=out)
    assert max(map(relative_error, out[:114], np.einsum("mk,mnk->mn", x[:114], w[groups]))) < PRODUCT_ERROR
    assert_unwritten(out[114:])
