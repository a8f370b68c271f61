from __future__ import annotations

import functools
from typing import Any

from benchmarks.suite import Arguments, Case, Comparison, Spec, Suite, Workload
from benchmarks.tensors import empty, random, sample_rows
from tests.kernels.arrays import to_numpy
from tests.kernels.route_oracle import assert_routed

TOKENS = (1, 64, 1024, 16384)
SOFTMAX = {"op": "moe_route", "dtype": "bf16", "renormalize": True}
DEEPSEEK = SOFTMAX | {"dtype": "f32", "experts": 256, "top_k": 8, "scoring": "sigmoid", "bias": "select"}
DEEPSEEK |= {"groups": 8, "top_groups": 4, "scale": 2.5}


def torch_softmax(logits: Any, weights: Any, ids: Any) -> Any:
    best, experts = logits.float().softmax(1).topk(ids.shape[1])
    return best / best.sum(1, keepdim=True), experts


def torch_deepseek(logits: Any, bias: Any, weights: Any, ids: Any) -> Any:
    scores = logits.sigmoid()
    keys = (scores + bias).unflatten(1, (DEEPSEEK["groups"], -1))
    worth = keys.topk(2).values.sum(2)
    penalty = worth.new_full(worth.shape, -1e30).scatter_(1, worth.topk(DEEPSEEK["top_groups"]).indices, 0.0)
    experts = (keys + penalty[..., None]).flatten(1).topk(ids.shape[1]).indices
    best = scores.gather(1, experts)
    return best * (DEEPSEEK["scale"] / best.sum(1, keepdim=True)), experts


def check(spec: Spec, tensors: Arguments) -> None:
    assert tensors["weights"].isfinite().all()
    assert tensors["ids"].max() < spec["experts"]
    rows = [sample_rows(tensors[name], 256) for name in ("weights", "ids", "logits")]
    assert_routed(spec, *rows, to_numpy(tensors["bias"]) if "bias" in tensors else None)


def prepare(spec: Spec, tokens: int) -> Workload:
    tensors = {
        "logits": random(tokens, spec["experts"], dtype="float32" if spec["dtype"] == "f32" else "bfloat16"),
        "weights": empty(tokens, spec["top_k"], dtype="float32"),
        "ids": empty(tokens, spec["top_k"], dtype="int32"),
    }
    if "bias" in spec:
        tensors["bias"] = 0.1 * random(spec["experts"], dtype="float32")
    peer = torch_deepseek if "bias" in spec else torch_softmax
    return Workload([tensors], ("weights", "ids"), functools.partial(check, spec), {"torch": peer})


ROUTERS: dict[str, Spec] = {
    **{f"softmax/e{e}_k{k}_": SOFTMAX | {"experts": e, "top_k": k} for e, k in ((128, 8), (256, 8), (512, 10))},
    "deepseek/": DEEPSEEK,
}
SUITE = Suite(
    "Routing",
    "`moe_route` on T tokens whose logits are in the cache, as they are in a server. `softmax` takes the top K of E "
    "bf16 logits and renormalises. `deepseek` takes 8 of 256 f32 logits from 4 of 8 groups, with a sigmoid and a bias.",
    [
        Case(f"route/{name}t{t}", spec, functools.partial(prepare, spec, t))
        for name, spec in ROUTERS.items()
        for t in TOKENS
    ],
    [
        Comparison("Softmax routing, up to 1024 tokens", r"route/softmax/.*_t(1|64|1024)", ["xllm"]),
        Comparison("Softmax routing, 16384 tokens", r"route/softmax/.*_t16384", ["xllm"]),
        Comparison("DeepSeek routing", r"route/deepseek/.*", ["flashinfer"]),
    ],
)
