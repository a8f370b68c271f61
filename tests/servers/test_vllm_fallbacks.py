"""Layers of which vLLM or the model asks more than our kernels do stay with vLLM."""

import copy
import subprocess
import sys

import torch

from tests.servers import tiny_models
from tests.servers.engines import count_launches, engine, largest_error, launches

#: A rehearsal changes vLLM for the rest of its process. Only a GPU would set these marks.
REHEARSAL = """
import os, sys
os.environ["VLLM_TARGET_DEVICE"] = "cpu"
from vllm.model_executor.kernels.linear.mxfp8.flashinfer import FlashInferCutlassMxfp8LinearKernel as Kernel
from warpsmith_plugins.settings import Settings
from warpsmith_plugins.vllm import model, rehearsal

def mark_then_take(held, config, *rest, take=model.take_layers):
    first = held.model.layers[0]
    first.mlp.experts.moe_config._defer_moe_finalize = True
    first.self_attn.o_proj.scheme.kernel = object.__new__(Kernel)
    config.parallel_config.enable_elastic_ep = True
    return take(held, config, *rest)

model.take_layers = mark_then_take
print(rehearsal.rehearse([sys.argv[1], "--skip-tokenizer-init", "-tp", "2"], Settings.from_environment()))
"""


def test_a_deferred_sum_elastic_experts_and_swizzled_scales(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_SKIP", r"^(?!.*(experts|0\.self_attn\.o_proj)$)")
    tiny_models.write(tmp_path, "qwen3_moe", "mxfp8")
    done = subprocess.run([sys.executable, "-c", REHEARSAL, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    table = done.stdout.partition("as, or why\n")[2]
    assert [" ".join(row.split()[1:]) for row in table.splitlines() if "WARPSMITH_SKIP" not in row] == [
        "1 vllm the model sums the experts' results itself",
        "1 vllm elastic expert parallelism rebuilds it",
        "1 vllm models pass its scales, as FlashInfer has swizzled them, to fused kernels",
    ]


def test_rope_stays_if_a_draft_model_brings_another_cache(tmp_path, monkeypatch):
    from vllm.model_executor.layers.attention import Attention
    from warpsmith_plugins.vllm.fusions.rope import RopeAndCache

    def beside_a_draft(fusion, graph, rewrite=RopeAndCache.rewrite):
        """vLLM loads the draft after we have taken the model's layers, and before it traces them."""
        draft = copy.copy(next(each for each in fusion._context.values() if isinstance(each, Attention)))
        draft.kv_cache_torch_dtype = torch.uint8
        with monkeypatch.context() as patch:
            patch.setitem(fusion._context, "draft", draft)
            rewrite(fusion, graph)

    monkeypatch.setattr(RopeAndCache, "rewrite", beside_a_draft)
    monkeypatch.setenv("VLLM_DISABLE_COMPILE_CACHE", "1")
    reference = tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    with engine(tmp_path, "eager") as llm:
        count_launches()
        assert largest_error(llm, reference) < 0.05
        assert "one launch with the norms of q and k and the cache write" in llm.table
    assert "rope_and_cache" not in launches()
