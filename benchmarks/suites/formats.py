from __future__ import annotations

import functools
from typing import Any

import numpy as np

from benchmarks.format_weights import BF16, MXFP4, NVFP4, int4, random_weights, values_of
from benchmarks.gemm_cases import shape_of
from benchmarks.results import recorded_cases
from benchmarks.suite import Arguments, Call, Case, Comparison, Spec, Suite, Workload
from benchmarks.suites.route import SOFTMAX
from benchmarks.tensors import cold_copies, empty, random
from tests.kernels.arrays import to_numpy
from tests.kernels.route_oracle import route

FP8_PER_TOKEN = {"type": "e4m3", "block": [1, 65536], "scale": "f32"}
TOLERANCE = {"bf16": 1e-2, "e4m3": 7e-2}
CHECKED_COLUMNS = 256
CHECKED_TOKENS = 3

PRODUCTS: dict[str, Spec] = {
    "bf16": {"a": BF16, "b": BF16},
    "router": {"a": BF16, "b": BF16, "out": "f32"},
    "int4g128": {"a": BF16, "b": int4(128)},
    "mxfp4": {"a": BF16, "b": MXFP4},
    "nvfp4": {"a": BF16, "b": NVFP4},
    "mxfp4_fp8": {"a": FP8_PER_TOKEN, "b": MXFP4},
}


def layer(experts: int, top_k: int, hidden: int, intermediate: int, weights: Spec) -> Spec:
    keys = {key: value for key, value in SOFTMAX.items() if key != "op"} | {"experts": experts, "top_k": top_k}
    return {"op": "moe_layer", "route": keys, "hidden": hidden, "intermediate": intermediate, "a": BF16, "b": weights}


GPT_OSS = layer(128, 4, 2880, 2880, MXFP4)
GPT_OSS |= {"expert_bias": True, "interleaved": True, "limit": 7, "alpha": 1.702, "up_offset": 1}
LAYERS = {
    "qwen3_30b_bf16": layer(128, 8, 2048, 768, BF16),
    "mixtral_tp2_bf16": layer(8, 2, 4096, 7168, BF16),
    "gpt_oss_mxfp4": GPT_OSS,
    "gpt_oss_mxfp4_fp8": GPT_OSS | {"a": FP8_PER_TOKEN},
    "kimi_tp8_int4g32": layer(384, 8, 7168, 256, int4(32)),
}


def assert_close(spec: Spec, out: Any, got: Any, want: Any) -> None:
    assert out.isfinite().all()
    error = float((got - want).norm() / want.norm())
    assert error <= TOLERANCE[spec["a"]["type"]], f"the relative error is {error}"


def prepare_product(spec: Spec, m: int, quantize: Call | None = None) -> Workload:
    """With `quantize`, the timed call first quantises its tokens."""
    n, k = spec["n"], spec["k"]
    weights = random_weights("b", spec["b"], n, k)
    tensors = {"a": random(m, k), "out": empty(m, n, dtype="float32" if "out" in spec else "bfloat16")}
    columns = slice(None, None, max(n // CHECKED_COLUMNS, 1))
    want = tensors["a"].float() @ values_of("b", spec["b"], weights, columns).T
    workload = Workload(
        [tensors | cold for cold in cold_copies(**weights)],
        ("out",),
        lambda used: assert_close(spec, used["out"], used["out"][:, columns], want),
    )
    if quantize:
        q, q_scale = empty(m, k, dtype="float8_e4m3fn"), empty(m, 1, dtype="float32")
        workload.wrap = lambda kernel: (
            lambda a, **others: (quantize(x=a, q=q, q_scale=q_scale), kernel(a=q, a_scale=q_scale, **others, pdl=True))
        )
    elif spec["b"] == BF16:
        workload.peers = {"cublas": cublas}
    return workload


def cublas(a: Any, b: Any, out: Any) -> Any:
    import torch

    return torch.mm(a, b.T, out=out) if out.dtype == a.dtype else torch.mm(a, b.T, out_dtype=out.dtype)


@functools.lru_cache(maxsize=1)
def layer_weights(model: str) -> list[Arguments]:
    """So many copies that the experts of one token have left the L2 cache before their next turn."""
    spec = LAYERS[model]
    experts, hidden, width = spec["route"]["experts"], spec["hidden"], spec["intermediate"]
    weights = random_weights("gate_up", spec["b"], experts, 2 * width, hidden)
    weights |= random_weights("down", spec["b"], experts, hidden, width)
    if spec.get("expert_bias"):
        weights |= {"gate_up_bias": 0.1 * random(experts, 2 * width), "down_bias": 0.1 * random(experts, hidden)}
    read = sum(tensor.nbytes for tensor in weights.values()) * spec["route"]["top_k"] // experts
    return cold_copies(read, **weights)


def expert_output(spec: Spec, tensors: Arguments, expert: int, x: Any) -> Any:
    def linear(name: str, row: Any) -> Any:
        product = values_of(name, spec["b"], tensors, expert) @ row
        return product + tensors[f"{name}_bias"][expert] if spec.get("expert_bias") else product

    both = linear("gate_up", x.float())
    gate, up = (both[::2], both[1::2]) if spec.get("interleaved") else both.chunk(2)
    if limit := spec.get("limit"):
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return linear("down", gate * (spec.get("alpha", 1) * gate).sigmoid() * (up + spec.get("up_offset", 0)))


def prepare_layer(model: str, tokens: int) -> Workload:
    import torch

    torch.manual_seed(tokens)
    spec = LAYERS[model]
    tensors = {"logits": random(tokens, spec["route"]["experts"]), "x": random(tokens, spec["hidden"])}
    copies = [tensors | {"out": empty(tokens, spec["hidden"])} | weights for weights in layer_weights(model)]
    rows = np.unique(np.linspace(0, tokens - 1, CHECKED_TOKENS).astype(int)).tolist()
    weights, ids, _ = route(spec["route"], to_numpy(tensors["logits"][rows]))
    want = torch.stack(
        [
            sum(w * expert_output(spec, copies[-1], e, tensors["x"][row]) for w, e in zip(own, experts, strict=True))
            for row, own, experts in zip(rows, weights.tolist(), ids.tolist(), strict=True)
        ]
    )
    return Workload(copies, ("out",), lambda used: assert_close(spec, used["out"], used["out"][rows], want))


def product_case(name: str) -> Case:
    shape = shape_of(name.partition("@")[0])
    spec = {"op": "gemm", "n": shape.n, "k": shape.k, **PRODUCTS[name.partition("/")[0]]}
    quantize = {"op": "quantize", "width": shape.k, "dtype": "bf16", "to": spec["a"]}
    return Case(name, spec, functools.partial(prepare_product, spec, shape.rows), [quantize] * (spec["a"] != BF16))


def layer_case(name: str) -> Case:
    model, _, tokens = name.removeprefix("moe/").rpartition("_t")
    return Case(name, LAYERS[model], functools.partial(prepare_layer, model, int(tokens)))


FOUR_BIT = "(int4g128|mxfp4|nvfp4)/dense/m"
SUITE = Suite(
    "16-bit and 4-bit weights",
    "Dense products and layers on bf16 activations, with cold weights as checkpoints store them. `mxfp4_fp8` quantises "
    "its activations per token, within the time. `router` has an f32 output.",
    [
        *map(product_case, recorded_cases(f"({'|'.join(PRODUCTS)})/dense/.*")),
        *(product_case(f"{name}@sm_80") for name in recorded_cases("int4g128/dense/.*")),
        *map(layer_case, recorded_cases(rf"moe/({'|'.join(LAYERS)})_t\d+")),
    ],
    [
        Comparison("bf16 dense", "bf16/dense/.*"),
        Comparison("The router's GEMM", "router/dense/.*"),
        Comparison("4-bit dense, M up to 16", FOUR_BIT + "(1|16)_[^@]*"),
        Comparison("4-bit dense, M = 64 and 256", FOUR_BIT + "(64|256)_[^@]*"),
        Comparison("4-bit dense, M = 4096", FOUR_BIT + "4096_[^@]*"),
        Comparison("INT4 dense, from the PTX for sm_80", ".*@sm_80", ["marlin"]),
        Comparison("MXFP4 under FP8, dense", "mxfp4_fp8/dense/.*"),
        Comparison("bf16 layers", r"moe/.*_bf16_t\d+"),
        Comparison("gpt-oss layer", r"moe/gpt_oss_mxfp4_t\d+"),
        Comparison("gpt-oss layer under FP8", r"moe/gpt_oss_mxfp4_fp8_t\d+"),
        Comparison("Kimi INT4 layer", "moe/kimi_.*"),
    ],
    folded=True,
)
