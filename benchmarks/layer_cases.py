"""Cases of `moe_layer`: their tensors, and the check of their results."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from benchmarks.experts import FP8, dequantize, random_matrices, requantize
from benchmarks.suite import Arguments, Case, Spec, Workload
from benchmarks.tensors import random
from tests.kernels.arrays import to_numpy
from tests.kernels.route_oracle import route

CHECKED_TOKENS = 6
TOLERANCE = 1e-2


def layer_spec(router: Spec, hidden: int, intermediate: int) -> Spec:
    keys = {key: value for key, value in router.items() if key != "op"}
    return {"op": "moe_layer", "route": keys, "hidden": hidden, "intermediate": intermediate, **FP8}


def zipf_logits(router: Spec, tokens: int) -> Any:
    """Logits by which a token draws its experts without replacement, each with odds of 1 / its shuffled rank."""
    generator = np.random.default_rng(tokens)
    odds = 1 / (generator.permutation(router["experts"]) + 1)
    # The largest of log(odds) + Gumbel noise are such a draw. Scaling by top_k puts the last one chosen near zero,
    # where a sigmoid is steep, so that a selection bias changes little.
    return np.log(odds * router["top_k"] / odds.sum()) + generator.gumbel(size=(tokens, router["experts"]))


def router_inputs(router: Spec, tokens: int, skewed: bool) -> Arguments:
    import torch

    logits = random(tokens, router["experts"], dtype="float32" if router["dtype"] == "f32" else "bfloat16")
    if skewed:
        logits.copy_(torch.from_numpy(zipf_logits(router, tokens)).float())
    bias = {"bias": 0.001 * random(router["experts"], dtype="float32")} if "bias" in router else {}
    return {"logits": logits, **bias}


@functools.lru_cache(maxsize=1)
def weight_copies(experts: int, hidden: int, intermediate: int) -> list[Arguments]:
    """One copy at first. A layer's cases share the list, and add to it what they need."""
    tensors = {}
    for name, shape in ("gate_up", (2 * intermediate, hidden)), ("down", (hidden, intermediate)):
        tensors[name], tensors[f"{name}_scale"] = random_matrices(experts, *shape)
    return [tensors]


def cold_weights(spec: Spec, experts_read: int) -> list[Arguments]:
    """So many copies that the experts which a call reads have left the L2 cache before their next turn."""
    import torch

    copies = weight_copies(spec["route"]["experts"], spec["hidden"], spec["intermediate"])
    read = 3 * spec["hidden"] * spec["intermediate"] * experts_read
    count = 2 * torch.cuda.get_device_properties(0).L2_cache_size // read + 2
    copies += [{name: tensor.clone() for name, tensor in copies[0].items()} for _ in range(count - len(copies))]
    return copies[:count]


def expected_row(tensors: Arguments, token: int, weights: Any, ids: Any) -> Any:
    import torch

    def times(name: str, expert: int, x: Any) -> Any:
        return requantize(x) @ dequantize(tensors[name][expert], tensors[f"{name}_scale"][expert]).T

    total = 0
    for weight, expert in zip(weights.tolist(), ids.tolist(), strict=True):
        gate, up = times("gate_up", expert, tensors["x"][token : token + 1]).chunk(2, 1)
        total = total + weight * times("down", expert, torch.nn.functional.silu(gate) * up)
    return total


def check(rows: list[int], expected: Any, tensors: Arguments) -> None:
    assert tensors["out"].isfinite().all()
    error = float((tensors["out"][rows] - expected).norm() / expected.norm())
    assert error <= TOLERANCE, f"the relative error is {error}"


def prepare(spec: Spec, tokens: int, skewed: bool) -> Workload:
    import torch

    torch.manual_seed(tokens)
    routing, x = router_inputs(spec["route"], tokens, skewed), random(tokens, spec["hidden"])
    # The oracle is slow, so it routes only the rows that are checked.
    sample = torch.linspace(0, tokens - 1, min(tokens, CHECKED_TOKENS)).round().long().tolist()
    sampled = routing | {"logits": routing["logits"][sample]}
    weights, ids, close = route(spec["route"], *map(to_numpy, sampled.values()))

    matrices = cold_weights(spec, len(np.unique(ids)))
    copies = [routing | {"x": x.clone(), "out": torch.empty_like(x)} | each for each in matrices]
    clear = np.flatnonzero(~close)
    expected = torch.cat([expected_row(copies[-1], sample[i], weights[i], ids[i]) for i in clear])
    return Workload(copies, ("out",), functools.partial(check, [sample[i] for i in clear], expected))


def layer_case(name: str, spec: Spec, tokens: int, skewed: bool = False) -> Case:
    return Case(name, spec, functools.partial(prepare, spec, tokens, skewed))
