"""merge_states in NumPy."""

import itertools

import numpy as np

from tests.kernels.arrays import assert_rounded


def rows_of(inputs):
    """Each row's states, as values [N, H, D] and log-sum-exps [N, H], from the inputs of any form."""
    if "indptr" in inputs:
        spans = itertools.starmap(slice, itertools.pairwise(np.maximum(inputs["indptr"], 0)))
        return [(inputs["v_in"][span], inputs["s_in"][span]) for span in spans]
    if "v_in" in inputs:
        return list(zip(inputs["v_in"], inputs["s_in"], strict=True))
    values, sums = (np.stack([inputs[f"{name}_a"], inputs[f"{name}_b"]], 1) for name in "vs")
    counts = np.where(inputs.get("mask", np.ones(len(values))), 2, 1)
    return [(v[:count], s[:count]) for v, s, count in zip(values, sums, counts, strict=True)]


@np.errstate(all="ignore")
def assert_merged(spec, inputs, v, s=None):
    unit = 1 if spec["lse_base"] == "e" else np.log(2)
    out_scale = float(inputs["out_scale"][0]) if "out_scale" in inputs else 1
    rows = rows_of(inputs)
    assert len(rows) == len(v)
    for row, (values, sums) in enumerate(rows):
        live = ~np.isinf(sums)
        sums = np.where(live, sums.astype(np.float64), -np.inf)
        peak = sums.max(0, initial=-np.inf)
        weights = np.where(live, np.exp((sums - peak) * unit), 0)
        total = weights.sum(0)
        terms = np.where(live[..., None], values.astype(np.float64) * (weights / total)[..., None] / out_scale, 0)
        assert_rounded(v[row], terms.sum(0), 4e-6 * np.abs(terms).sum(0))
        if s is not None:
            np.testing.assert_allclose(s[row], peak + np.log(total) / unit, rtol=1e-6, atol=4e-6)
