"""moe_route in NumPy, step by step as the op reference gives it."""

import numpy as np

F32_MAX = float(np.finfo(np.float32).max)
SCORING = {
    "softmax": lambda x: (e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sqrt_softplus": lambda x: np.sqrt(np.logaddexp(0, x)),
    "none": lambda x: x,
}


def best(keys, count):
    """The columns of each row's `count` largest keys, and whether f32 rounding could change that choice."""
    order = np.argsort(-keys, axis=1, kind="stable")
    leaders = np.take_along_axis(keys, order[:, : count + 1], 1)
    gaps = leaders[:, :-1] - leaders[:, 1:]
    return order[:, :count], ((gaps > 0) & (gaps < 4e-6 * np.abs(leaders[:, :-1]))).any(1)


def keep_best_groups(keys, spec):
    """Keys outside the chosen groups become NaN, which sorts after -inf."""
    grouped = keys.reshape(len(keys), spec["groups"], -1)
    worth = np.sort(grouped, 2)[..., -2:].sum(2) if spec.get("bias") == "select" else grouped.max(2)
    chosen, close = best(worth, spec.get("top_groups", 1))
    kept = np.zeros(worth.shape, bool)
    np.put_along_axis(kept, chosen, True, 1)
    return np.where(kept[..., None], grouped, np.nan).reshape(keys.shape), close


@np.errstate(all="ignore")
def route(spec, logits, bias=None):
    """Returns weights, ids, and which rows are too close to call in f32."""
    x = np.nan_to_num(logits.astype(np.float64), nan=-np.inf, posinf=F32_MAX, neginf=-np.inf)
    if softcap := spec.get("softcap"):
        x = softcap * np.tanh(x / softcap)
    if spec.get("bias") == "logit":
        x = (x + bias).astype(np.float32).astype(np.float64)
    dead = np.isneginf(x).all(1, keepdims=True)
    scores = np.where(dead & (spec.get("scoring") != "none"), 0, SCORING[spec.get("scoring", "softmax")](x))

    keys, close_groups = scores + bias if spec.get("bias") == "select" else x, False
    if spec.get("groups", 1) > 1:
        keys, close_groups = keep_best_groups(keys, spec)
    ids, close = best(keys, spec["top_k"])
    keys_are_rounded = bool(softcap) or spec.get("bias") == "select"

    weights = np.where(dead, 0, np.take_along_axis(scores, ids, 1)).astype(np.float32).astype(np.float64)
    if spec.get("renormalize"):
        total = weights.sum(1, keepdims=True) + spec.get("renormalize_eps", 0)
        weights = np.where(total == 0, 0, weights / total)
    shared = np.tile(spec["experts"] + np.arange(spec.get("shared_experts", 0)), (len(x), 1))
    weights = np.hstack([weights * spec.get("scale", 1), np.ones(shared.shape)])
    return weights, np.hstack([ids, shared]), (close | close_groups) & keys_are_rounded


def assert_routed(spec, weights, ids, logits, bias=None):
    want_weights, want_ids, close = route(spec, logits, bias)
    assert close.sum() <= 1 + len(close) // 10, "these inputs are too close to call"
    np.testing.assert_array_equal(ids[~close], want_ids[~close])
    np.testing.assert_allclose(weights[~close], want_weights[~close], rtol=1e-4, atol=1e-37)
    ordered = np.sort(ids[:, : spec["top_k"]], 1)
    assert (np.diff(ordered) > 0).all(), "an expert was chosen twice"
    assert ((ordered >= 0) & (ordered < spec["experts"])).all()
