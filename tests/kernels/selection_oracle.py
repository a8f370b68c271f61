"""Top-k, cutoffs and sampling filters of one row, by a full sort in NumPy."""

import numpy as np

NO_INDEX = 2**31 - 1


def as_ranked(keys):
    """NaN counts as -inf, and -0 as +0."""
    keys = keys.astype(np.float64)
    return np.where(np.isnan(keys), -np.inf, keys) + 0.0


def ranking(keys, eligible=None):
    """The indices, best first."""
    eligible = np.ones(len(keys), bool) if eligible is None else eligible
    return np.lexsort((np.arange(len(keys)), np.where(eligible, -as_ranked(keys), np.inf), ~eligible))


def top_k(keys, k, *, length=NO_INDEX, count=NO_INDEX, eligible=None, by_index=False):
    keys = keys[: max(length, 0)]
    eligible = np.ones(len(keys), bool) if eligible is None else eligible[: len(keys)]
    best = ranking(keys, eligible)[: max(min(k, count), 0)]
    best = np.sort(best) if by_index else best
    values, left = np.where(eligible, as_ranked(keys), -np.inf)[best], (0, k - len(best))
    return np.pad(values, left, constant_values=-np.inf), np.pad(best, left, constant_values=-1)


def cutoff(keys, weights, budget, length):
    order = ranking(keys[: max(length, 0)])
    place = np.searchsorted(np.cumsum(np.maximum(weights[order], 0)), max(budget, 1))
    return (as_ranked(keys)[order[place]], order[place]) if place < len(order) else (-np.inf, NO_INDEX)


def kept_tokens(logits, top_k, top_p, min_p):
    """What min-p, then top-k, then top-p leave, best first."""
    order = ranking(logits)
    ranked = as_ranked(logits)[order]
    odds = np.exp(ranked - ranked[0])
    odds = odds[odds >= min(min_p, 1)][: top_k if top_k > 0 else None]
    if top_p >= 1:
        return order[: len(odds)]
    return order[: min(np.searchsorted(np.cumsum(odds), top_p * odds.sum()) + 1, len(odds))]


def assert_filtered(out, logits, top_k=0, top_p=1.0, min_p=0.0, slack=2e-5):
    """The tokens that stay are those of some p and min_p within `slack` of the given ones, and keep their logits."""
    fewest = kept_tokens(logits, top_k, top_p - slack * (top_p < 1), min_p * (1 + slack))
    most = kept_tokens(logits, top_k, min(top_p + slack, 1), min_p * (1 - slack))
    finite = np.count_nonzero(as_ranked(logits) > -np.inf)
    count = np.count_nonzero(out != -np.inf)
    assert min(len(fewest), finite) <= count <= min(len(most), finite)
    want = np.full(len(logits), -np.inf)
    want[most[:count]] = logits[most[:count]]
    np.testing.assert_array_equal(out.astype(np.float64), want)
