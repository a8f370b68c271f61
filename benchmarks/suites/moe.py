from __future__ import annotations

import functools
from typing import Any

from benchmarks.experts import BLOCK, FP8, dequantize, random_matrices, requantize
from benchmarks.suite import Arguments, Call, Case, Comparison, Spec, Suite, Workload
from benchmarks.suites.route import DEEPSEEK, SOFTMAX
from benchmarks.tensors import empty, random
from tests.kernels.arrays import to_numpy
from tests.kernels.route_oracle import route

TOKENS = (1, 16, 256, 4096)
CHECKED_TOKENS = 6
TOLERANCE = 1e-2


def layer_spec(router: Spec, hidden: int, intermediate: int) -> Spec:
    keys = {key: value for key, value in router.items() if key != "op"}
    return {"op": "moe_layer", "route": keys, "hidden": hidden, "intermediate": intermediate, **FP8}


MODELS = {
    "qwen3_30b": layer_spec(SOFTMAX | {"experts": 128, "top_k": 8}, 2048, 768),
    "deepseek_v3_tp8": layer_spec(DEEPSEEK, 7168, 256),
}


def matrix_shapes(spec: Spec) -> dict[str, tuple[int, int]]:
    return {"gate_up": (2 * spec["intermediate"], spec["hidden"]), "down": (spec["hidden"], spec["intermediate"])}


def gemm_specs(spec: Spec) -> list[Spec]:
    grouped = {"op": "scaled_gemm", "layout": "offsets", "groups": spec["route"]["experts"], **FP8}
    return [grouped | {"n": n, "k": k} for n, k in matrix_shapes(spec).values()]


@functools.lru_cache(maxsize=1)
def weight_copies(model: str) -> list[Arguments]:
    """So many that even one token's experts have left the L2 cache before their next turn."""
    import torch

    spec, tensors = MODELS[model], {}
    for name, shape in matrix_shapes(spec).items():
        tensors[name], tensors[f"{name}_scale"] = random_matrices(spec["route"]["experts"], *shape)
    read = 3 * spec["hidden"] * spec["intermediate"] * spec["route"]["top_k"]
    count = 2 * torch.cuda.get_device_properties(0).L2_cache_size // read + 2
    return [{name: tensor.clone() for name, tensor in tensors.items()} for _ in range(count)]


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


def gemms_alone(spec: Spec, ids: Any, first: Call, second: Call) -> Call:
    """On operands that are already grouped. The second may overlap the first, as the layer's launches do."""
    import torch

    counts = torch.bincount(torch.from_numpy(ids).flatten() + 1, minlength=spec["route"]["experts"] + 1)
    operands = []
    for n, k in matrix_shapes(spec).values():
        a = random(ids.size, k).to(torch.float8_e4m3fn)
        scales = random(ids.size, k // BLOCK, dtype="float32").abs()
        operands.append(
            {"a": a, "a_scale": scales, "offsets": counts.cumsum(0).int().cuda(), "out": empty(ids.size, n)}
        )

    def call(**tensors: Any) -> None:
        first(**operands[0], b=tensors["gate_up"], b_scale=tensors["gate_up_scale"])
        second(**operands[1], b=tensors["down"], b_scale=tensors["down_scale"], pdl=True)

    return call


def prepare(model: str, tokens: int, first: Call, second: Call) -> Workload:
    import torch

    spec = MODELS[model]
    router = spec["route"]
    torch.manual_seed(tokens)
    shared = {"logits": random(tokens, router["experts"], dtype="float32" if router["dtype"] == "f32" else "bfloat16")}
    if "bias" in router:
        shared["bias"] = 0.001 * random(router["experts"], dtype="float32")
    x = random(tokens, spec["hidden"])
    copies = [shared | {"x": x.clone(), "out": torch.empty_like(x)} | each for each in weight_copies(model)]

    weights, ids, close = route(router, *map(to_numpy, shared.values()))
    rows = [row for row in range(0, tokens, max(tokens // CHECKED_TOKENS, 1)) if not close[row]]
    expected = torch.cat([expected_row(copies[-1], row, weights[row], ids[row]) for row in rows])
    peers = {"gemms_alone": gemms_alone(spec, ids, first, second)}
    return Workload(copies, ("out",), functools.partial(check, rows, expected), peers)


SUITE = Suite(
    "MoE layer",
    "`moe_layer` on T tokens with random routing, from router logits to the combined output, with block-FP8 weights. "
    "`gemms_alone` is our own two grouped GEMMs on the same groups, with nothing before, between or after them.",
    [
        Case(f"moe/{model}_t{tokens}", spec, functools.partial(prepare, model, tokens), gemm_specs(spec))
        for model, spec in MODELS.items()
        for tokens in TOKENS
    ],
    [Comparison("Whole MoE layer", r"moe/.*", ["gemms_alone"])],
)
