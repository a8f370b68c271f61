"""Holds `moe_layer` against the MoE blocks of Hugging Face `transformers`, on the same dequantised weights."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from benchmarks.experts import FP8, dequantize, random_matrices, requantize
from benchmarks.results import Row, write_rows
from benchmarks.suite import Spec
from tests.kernels.arrays import to_numpy
from tests.kernels.bundle_folder import BundleFolder
from tests.kernels.route_oracle import route

QWEN3 = {"model_type": "qwen3_moe", "hidden_size": 2048, "moe_intermediate_size": 768, "num_experts": 128}
QWEN3 |= {"num_experts_per_tok": 8, "norm_topk_prob": True}
DEEPSEEK = {"model_type": "deepseek_v3", "hidden_size": 7168, "moe_intermediate_size": 2048, "n_routed_experts": 256}
DEEPSEEK |= {"num_experts_per_tok": 8, "norm_topk_prob": True, "n_group": 8, "topk_group": 4, "n_shared_experts": 1}
DEEPSEEK |= {"routed_scaling_factor": 2.5}
MODELS: dict[str, Spec] = {"Qwen3-30B-A3B": QWEN3, "DeepSeek-V3": DEEPSEEK}
TOKENS = (1, 16, 1024)
LIMITS = {"other_experts": 0, "error": 7e-2, "error_quantized_alike": 1e-2}


def layer_spec(config: Spec) -> Spec:
    router = {"top_k": config["num_experts_per_tok"], "dtype": "f32", "renormalize": config["norm_topk_prob"]}
    if config["model_type"] == "qwen3_moe":
        router |= {"experts": config["num_experts"]}
    else:
        router |= {"experts": config["n_routed_experts"], "scoring": "sigmoid", "bias": "select", "shared_experts": 1}
        router |= {"groups": config["n_group"], "top_groups": config["topk_group"], "renormalize_eps": 1e-20}
        router |= {"scale": config["routed_scaling_factor"]}
    sizes = {"hidden": config["hidden_size"], "intermediate": config["moe_intermediate_size"]}
    return {"op": "moe_layer", "route": router, **sizes, **FP8}


def their_block(config: Spec, device: str) -> Any:
    """In f32, which holds the dequantised weights exactly."""
    import torch
    import transformers

    if config["model_type"] == "qwen3_moe":
        from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeSparseMoeBlock as Block
    else:
        from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3MoE as Block

    with torch.device(device):
        block = Block(transformers.AutoConfig.for_model(**config, experts_implementation="eager")).requires_grad_(False)
    block.gate.weight.normal_(std=config["hidden_size"] ** -0.5)
    for bias in block.gate.buffers():
        bias.normal_(std=0.05)
    return block


def draw_experts(block: Any, device: str) -> dict[str, Any]:
    """Returns quantised weights, and gives the block their dequantised values."""
    routed, shared = block.experts, getattr(block, "shared_experts", None)
    targets = {"gate_up": [[each] for each in routed.gate_up_proj], "down": [[each] for each in routed.down_proj]}
    if shared:
        targets["gate_up"].append([shared.gate_proj.weight, shared.up_proj.weight])
        targets["down"].append([shared.down_proj.weight])
    tensors = {}
    for name, experts in targets.items():
        n, k = getattr(routed, f"{name}_proj").shape[1:]
        codes, scales = tensors[name], tensors[f"{name}_scale"] = random_matrices(len(experts), n, k, device)
        for parts, *quantized in zip(experts, codes, scales, strict=True):
            for part, values in zip(parts, dequantize(*quantized).chunk(len(parts)), strict=True):
                part.copy_(values)
    return tensors


def with_quantized_activations(block: Any, x: Any) -> Any:
    """Their code as it is, but the input of each expert's projection is quantised on the way in."""
    import torch

    class Quantizing(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
            if function is torch.nn.functional.linear and arguments[1] is not block.gate.weight:
                arguments = (requantize(arguments[0]), *arguments[1:])
            return function(*arguments, **keywords or {})

    with Quantizing():
        return block(x)


def compare(config: Spec, layer: Any, batches: tuple[int, ...], device: str) -> list[Row]:
    import torch

    from runtime.examples.transformers_moe import MoeBlock

    torch.manual_seed(0)
    theirs = their_block(config, device)
    ours = MoeBlock(layer, theirs.gate, draw_experts(theirs, device))
    top_k, rows = config["num_experts_per_tok"], []
    for tokens in batches:
        x = torch.randn(1, tokens, config["hidden_size"], device=device).bfloat16().float()
        ids = torch.empty(tokens, top_k + config.get("n_shared_experts", 0), dtype=torch.int32, device=device)
        out, (logits, _, their_ids) = ours(x, ids=ids), theirs.gate(x)
        differs = (ids[:, :top_k].sort().values != their_ids.sort().values).any(1).cpu().numpy()
        is_tie = route(layer.spec["route"], *map(to_numpy, (logits, *theirs.gate.buffers())))[2]
        row: Row = {"tokens": tokens, "other_experts": int((differs & ~is_tie).sum())}
        row["ties_broken_otherwise"] = int((differs & is_tie).sum())
        alike = torch.from_numpy(~differs).to(device)
        for key, want in ("error", theirs(x)), ("error_quantized_alike", with_quantized_activations(theirs, x)):
            row[key] = round(float((out - want)[0, alike].norm() / want[0, alike].norm()), 5)
        rows.append(row)
    return rows


def is_within_limits(row: Row) -> bool:
    return all(row[key] <= limit for key, limit in LIMITS.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("command", choices=("compile", "run"))
    parser.add_argument("--bundles", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    bundles = BundleFolder(options.bundles, prebuilt=options.command == "run")
    layers = {name: bundles.kernel(layer_spec(config), "sm_90a") for name, config in MODELS.items()}
    if options.command == "compile":
        return
    import torch
    import transformers

    setting = {"gpu": torch.cuda.get_device_name(), "transformers": transformers.__version__}
    rows = [
        {"model": name} | row | setting
        for name, config in MODELS.items()
        for row in compare(config, layers[name], TOKENS, "cuda")
    ]
    print(*rows, sep="\n")
    write_rows(options.results / "accuracy/transformers.json", rows)
    sys.exit(0 if all(map(is_within_limits, rows)) else 1)


if __name__ == "__main__":
    main()
