#!/usr/bin/env python3
"""Rewrites the table of families, formats and targets in docs/models.md, by planning a small model of each kind."""

import json
import re
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/models.md"
TARGETS = ("sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a")
MXFP4 = {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32}
FORMATS: dict[str, Any] = {
    "bf16": None,
    "block FP8": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    "static FP8": {"quant_algo": "FP8"},
    "MXFP8": {"quant_algo": "MXFP8"},
    "MXFP4": {
        "quant_method": "compressed-tensors",
        "config_groups": {
            "all": {"targets": ["Linear"], "weights": MXFP4, "input_activations": MXFP4 | {"dynamic": True}}
        },
        "ignore": ["lm_head"],
    },
    "NVFP4": {"quant_algo": "NVFP4"},
    "INT4": {"quant_method": "awq"},
}
# Every field that some family needs.
WIDTHS = """hidden_size intermediate_size intermediate_size_mlp dense_intermediate_size moe_intermediate_size head_dim
    shared_intermediate_size moe_shared_expert_intermediate_size q_lora_rank kv_lora_rank o_lora_rank qk_nope_head_dim
    qk_rope_head_dim v_head_dim index_head_dim linear_key_head_dim linear_value_head_dim"""
ONES = """num_hidden_layers num_attention_heads num_key_value_heads num_experts_per_tok top_k_experts n_group topk_group
    index_n_heads o_groups routed_scaling_factor swiglu_limit swiglu_alpha rms_norm_eps layer_norm_epsilon"""
CONFIG = (
    dict.fromkeys(WIDTHS.split(), 128)
    | dict.fromkeys(ONES.split(), 1)
    | {
        "num_experts": 8,
        "first_k_dense_replace": 0,
        "moe_layer_freq": 1,
        "norm_topk_prob": True,
        "scoring_func": "softmax",
        "layer_types": ["full_attention"],
        "hybrid_override_pattern": "E",
        "hidden_act": "silu",
        "hidden_activation": "gelu",
        "mlp_hidden_act": "relu2",
        "enable_moe_block": True,
    }
)


def families() -> list[list[str]]:
    """The model types of each."""
    texts = (path.read_text() for path in sorted((ROOT / "kernels_spec/families").glob("*.json")))
    return [json.loads(re.findall(r'"model_types": (\[.*?\])', text)[0]) for text in texts]


def cells(model_type: str, quantization: Any) -> str:
    """For each target, the bits of the activations in the family's MoE layer, or else in its MLP."""
    config = json.dumps(CONFIG | {"model_type": model_type, "quantization_config": quantization})
    command = [str(ROOT / "build/bin/warpsmith"), "compile", "--model", "-", "--plan", "--arch", ",".join(TARGETS)]
    done = subprocess.run(command, input=config, text=True, capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{model_type}: {done.stderr}")
    kernels = json.loads(done.stdout)["kernels"]
    main = [each for each in kernels if each["op"] == "moe_layer"] or [each for each in kernels if "b" in each]
    bits = {
        target: {"bf16": "16", "e4m3": "8", "e2m1": "4"}[each["a"]["type"]]
        for each in main
        for target in each.get("arch", TARGETS)
    }
    return " | ".join(bits.get(target, "-") for target in TARGETS)


def table(model_type: str) -> str:
    rows = (f"| {name} | {cells(model_type, quantization)} |\n" for name, quantization in FORMATS.items())
    return f"| checkpoint | {' | '.join(TARGETS)} |\n|---{'|---' * len(TARGETS)}|\n" + "".join(rows)


if __name__ == "__main__":
    # Families that are served alike share a table.
    served: dict[str, list[str]] = {}
    with ThreadPoolExecutor() as pool:
        for model_types, own in zip(families(), pool.map(table, (each[0] for each in families())), strict=True):
            served.setdefault(own, []).extend(f"`{each}`" for each in model_types)
    text = "".join(f"{textwrap.fill(', '.join(names), 130)}:\n\n{own}\n" for own, names in served.items())
    PAGE.write_text(
        re.sub(r"(?<=<!-- scripts/model_table.py -->\n).*?(?=## )", text, PAGE.read_text(), flags=re.DOTALL)
    )
