from __future__ import annotations

from benchmarks.layer_cases import layer_case, layer_spec
from benchmarks.results import recorded_cases
from benchmarks.suite import Case, Comparison, Curves, Suite
from benchmarks.suites.route import DEEPSEEK, SOFTMAX

MODELS = {
    "qwen3_30b": layer_spec(SOFTMAX | {"experts": 128, "top_k": 8}, 2048, 768),
    "deepseek_v3_tp8": layer_spec(DEEPSEEK, 7168, 256),
}


def model_case(name: str) -> Case:
    model, _, tokens = name.removeprefix("moe/").removesuffix("_zipf").rpartition("_t")
    return layer_case(name, MODELS[model], int(tokens), skewed=name.endswith("_zipf"))


SUITE = Suite(
    "MoE layer",
    "`moe_layer` on T tokens, from router logits to the combined output, with cold block-FP8 weights and no tuning "
    "file. `qwen3_30b` takes 8 of 128 experts of 2048 by 768, and `deepseek_v3_tp8` 8 of 256 of 7168 by 256. Routing "
    "is uniform, but in the `zipf` cases an expert's odds are 1 / its rank.",
    [model_case(name) for name in recorded_cases(f"moe/({'|'.join(MODELS)})_t\\d.*")],
    [
        Comparison("FP8 layer, up to 4 tokens", r"moe/.*_t(1|2|4)"),
        Comparison("FP8 layer, 16 to 128 tokens", r"moe/.*_t(16|64|128)"),
        Comparison("FP8 layer, 256 to 2048 tokens", r"moe/.*_t(256|512|1024|2048)"),
        Comparison("FP8 layer, from 4096 tokens", r"moe/.*_t(4096|8192)"),
        Comparison("FP8 layer, skewed routing", r"moe/.*_zipf"),
    ],
    Curves(r"moe/(?P<series>.*)_t(?P<size>\d+)", "T"),
    folded=True,
)
