"""Our experts inside vLLM's modular kernel, behind its own one-rank forms of the all-to-alls."""

import pytest
import torch

from tests.servers import tiny_models
from tests.servers.engines import count_launches, engine, largest_error, launches


@pytest.mark.parametrize(
    ("format_", "is_masked", "launched", "bound"),
    [
        ("block_fp8", False, "moe_layer+quantized", 0.3),
        ("block_fp8", True, "moe_layer+masked", 0.3),
        ("channel_fp8", True, "moe_layer+masked", 0.3),
        ("bf16", False, "moe_layer", 0.05),
    ],
)
def test_dispatched_tokens(format_, is_masked, launched, bound, tmp_path, monkeypatch):
    from vllm.model_executor.layers.fused_moe import config, modular_kernel, utils
    from vllm.model_executor.layers.fused_moe.oracle import base
    from vllm.model_executor.layers.fused_moe.prepare_finalize.batched import BatchedPrepareAndFinalize
    from warpsmith_plugins.vllm import dispatch

    def quantize(x, length, *_, **__):
        scales = x.float().unflatten(-1, (-1, length)).abs().amax(-1) / 448 + 1e-12
        return (x / scales.repeat_interleave(length, -1)).to(torch.float8_e4m3fn), scales

    monkeypatch.setattr(utils, "per_token_group_quant_fp8", quantize)
    monkeypatch.setattr(dispatch, "is_needed", lambda _: True)
    if is_masked:
        batched = BatchedPrepareAndFinalize(64, tiny_models.EXPERTS, 1, 0)
        monkeypatch.setattr(base, "maybe_make_prepare_finalize", lambda **_: batched)
        layout = modular_kernel.FusedMoEActivationFormat.BatchedExperts
        monkeypatch.setattr(config.FusedMoEConfig, "activation_format", layout)
    reference = tiny_models.write(tmp_path, "qwen3_moe", format_)
    with engine(tmp_path) as llm:
        count_launches()
        assert largest_error(llm, reference) < bound
    assert launches()[launched] == 6
