"""allreduce_rmsnorm in NumPy, and inputs for it."""

import functools

import numpy as np

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.norm_oracle import assert_normalized
from tests.kernels.quantized import assert_quantized, blank_quantized


def owners(tokens, world):
    return np.arange(tokens) // -(-tokens // world)


@np.errstate(all="ignore")
def sum_in_rank_order(parts):
    return functools.reduce(np.add, (part.astype(np.float32) for part in parts)).astype(parts[0].dtype)


def random_ranks(spec, tokens, seed=0):
    """Each rank's arrays. Parts are multiples of 1/8, so that a switch's sum is the same in any order."""
    shape, dtype, world = (tokens, spec["hidden"]), spec["dtype"], spec["world"]
    residual, weight = normal(seed, shape, dtype, 3), normal(seed + 1, shape[1:], dtype)
    ranks = []
    for rank, x in enumerate(np.random.default_rng(seed).integers(-100, 100, (world, *shape)) / 8):
        own = {"x": place(x, dtype), "residual": place(residual), "weight": place(weight)}
        if spec.get("residual") == "sharded":
            own["residual"][owners(tokens, world) != rank] = np.nan
        own |= {name: blank(shape, dtype) for name in ("out", "residual_out")}
        ranks.append(own | (blank_quantized(spec["quantize"], *shape) if "quantize" in spec else {}))
    return ranks


def assert_all_reduced(spec, before, after):
    """Both are each rank's arrays."""
    owner = owners(len(before[0]["x"]), len(before))

    def from_owners(ranks, name):
        return np.stack([ranks[rank][name][row] for row, rank in enumerate(owner)])

    whole = {"residual": from_owners(before, "residual"), "residual_out": from_owners(after, "residual_out")}
    total = sum_in_rank_order([own["x"] for own in before])
    assert_normalized(spec, x=total, weight=before[0]["weight"], out=after[0]["out"], **whole)
    if "quantize" in spec:
        assert_quantized(spec["quantize"], after[0]["out"], after[0]["q"], after[0]["q_scale"])
    for rank, (old, new) in enumerate(zip(before, after, strict=True)):
        for name in new.keys() & {"out", "q", "q_scale"}:
            assert_same_bits(new[name], after[0][name])
        kept = (owner != rank) & (spec.get("residual") == "sharded")
        assert_same_bits(new["residual_out"], np.where(kept[:, None], old["residual_out"], whole["residual_out"]))
