"""The steps of a mixture-of-experts layer in NumPy, as the op reference gives them."""

import math

import numpy as np

from tests.kernels.arrays import round_to
from tests.kernels.quantized import block_scales

GATES = {
    "silu": lambda g, alpha: g / (1 + np.exp(-alpha * g)),
    "gelu": lambda g, _: g / 2 * np.vectorize(math.erfc, otypes=[float])(-g / math.sqrt(2)),
    "gelu_tanh": lambda g, _: g / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (g + 0.044715 * g**3))),
}


@np.errstate(all="ignore")
def gated_activation(spec, x):
    """Returns the exact result, and how far f32 arithmetic may be from it."""
    x = x.astype(np.float64)
    gate, up = (x[:, ::2], x[:, 1::2]) if spec.get("interleaved") else np.split(x, 2, 1)
    if limit := spec.get("limit"):
        gate, up = np.minimum(gate, limit), np.clip(up, -limit, limit)
    up = up + spec.get("up_offset", 0)
    exact = GATES[spec.get("activation", "silu")](gate, spec.get("alpha", 1)) * up
    # 1 + erf cancels, so GELU's error is relative to the gate.
    return exact, 1e-5 * np.abs(exact) + np.abs(gate * up) * (1e-15 if spec.get("activation") != "gelu" else 2e-7)


def expert_order(ids, groups, align=1, expert_map=None):
    """Returns places, offsets and counts."""
    flat = ids.ravel().astype(np.int64)
    if expert_map is not None:
        flat = np.where((flat >= 0) & (flat < len(expert_map)), expert_map[flat % len(expert_map)], -1)
    counts = np.array([(flat == group).sum() for group in range(groups)])
    offsets = np.cumsum([0, *(-(-counts // align) * align)])
    places = np.full(flat.shape, -1)
    for group in np.flatnonzero(counts):
        places[flat == group] = offsets[group] + np.arange(counts[group])
    return places.reshape(ids.shape), offsets, counts


@np.errstate(all="ignore")
def combine(y, places, weights, shared=0):
    """Returns the exact result, and how far f32 arithmetic may be from it."""
    live = (places >= 0) & (places < len(y))
    terms = np.where(live[..., None], y[places % len(y)].astype(np.float64) * weights[..., None], 0)
    shared = np.asarray(shared, np.float64)
    return terms.sum(1) + shared, 1e-6 * (np.abs(terms).sum(1) + np.abs(shared))


def requantize(x, operand):
    """`x` as a GEMM sees it after quantising."""
    scales = np.repeat(block_scales(x, operand), operand["block"][1], 1)[:, : x.shape[1]].astype(np.float32)
    return round_to(x.astype(np.float32) * (1 / scales), operand["type"]) * scales


def layer(spec, x, weights, ids, matrices, expert_map=None):
    """The routed experts' sum in f64. `matrices(group)` gives one's dequantised `gate_up` and `down`."""
    dtype, tokens = spec.get("dtype", "bf16"), requantize(x.astype(np.float64), spec["a"])
    groups = ids if expert_map is None else np.where(ids < 0, -1, expert_map[ids])
    out = np.zeros(x.shape)
    for group in np.unique(groups[groups >= 0]):
        rows, slots = np.nonzero(groups == group)
        gate_up, down = matrices(group)
        activated, _ = gated_activation(spec, tokens[rows] @ gate_up.T)
        y = round_to(requantize(activated, spec["a"]) @ down.T, dtype)
        np.add.at(out, rows, y * weights[rows, slots, None])
    return out
