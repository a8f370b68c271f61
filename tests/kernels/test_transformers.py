"""A small version of benchmarks/accuracy.py."""

import pytest

from benchmarks import accuracy

SMALL = {"hidden_size": 256, "moe_intermediate_size": 128, "num_experts_per_tok": 2}
CONFIGS = {
    "qwen3_moe": accuracy.QWEN3 | SMALL | {"num_experts": 6},
    "deepseek_v3": accuracy.DEEPSEEK | SMALL | {"n_routed_experts": 8, "n_group": 4, "topk_group": 2},
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS.keys())
def test_our_layer_can_replace_their_block(device, config):
    layer = device.compile(accuracy.layer_spec(config)).raw
    if device.name == "none":
        pytest.skip("compiled")
    pytest.importorskip("transformers")
    for row in accuracy.compare(config, layer, (3, 18), "cuda" if device.name == "cuda" else "cpu"):
        assert accuracy.is_within_limits(row), row
