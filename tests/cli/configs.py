"""Small configs for the tests of planning."""

import json

from tests.cli.tool import EXAMPLES

TINY = json.loads((EXAMPLES / "tiny_moe.json").read_text())
FP8 = TINY["quantization_config"]
GROUPED = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "intermediate_size": 1024,
    "moe_intermediate_size": 768,
    "norm_topk_prob": False,
    "quantization_config": FP8,
}
