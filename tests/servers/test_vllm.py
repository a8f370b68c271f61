"""The real engine generates from tiny checkpoints through our kernels, and agrees with transformers."""

import pytest
import torch

from tests.servers import tiny_models
from tests.servers.engines import (
    ON_GPU,
    PROMPTS,
    TWO_RANKS,
    count_launches,
    engine,
    largest_error,
    launches,
    vllm,
)

# A log-probability's error, where the logits have a deviation of 1. The reference does not round activations.
IN_16_BITS, IN_FP8 = 0.05, 0.3
STEPS, LAYERS = 3, 2


def generate(llm, reference, bound):
    """Returns the launches of each rank."""
    llm.collective_rpc(count_launches)
    assert largest_error(llm, reference) < bound
    return llm.collective_rpc(launches)


@pytest.mark.parametrize(
    ("format_", "served", "bound"),
    [
        ("bf16", "bf16 x bf16", IN_16_BITS),
        ("block_fp8", "e4m3/1x128 x e4m3/128x128", IN_FP8),
        ("static_fp8", "e4m3/tensor x e4m3/row", IN_FP8),
        ("modelopt_fp8", "e4m3/tensor x e4m3/row", IN_FP8),
        ("channel_fp8", "e4m3/row x e4m3/row", IN_FP8),
        ("mxfp8", "e4m3/1x32 x e4m3/1x32", IN_FP8),
        ("compressed_mxfp4", "bf16 x e2m1/1x32", IN_16_BITS),
        ("modelopt_nvfp4", "bf16 x e2m1/1x16", IN_16_BITS),
        ("compressed_nvfp4", "bf16 x e2m1/1x16", IN_16_BITS),
        ("compressed_int4", "bf16 x u4/1x32", IN_16_BITS),
        ("awq", "bf16 x u4/1x32", IN_16_BITS),
        ("gptq", "bf16 x u4/1x32", IN_16_BITS),
    ],
)
def test_format(format_, served, bound, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_SELF_CHECK", "1")
    reference = tiny_models.write(tmp_path, "qwen3_moe", format_)
    with engine(tmp_path) as llm:
        (counts,) = generate(llm, reference, bound)
        assert llm.table.count(served) >= 3, llm.table
        assert " vllm " not in llm.table
    assert counts["moe_layer"] == STEPS * LAYERS
    assert counts["scaled_gemm"] == STEPS * LAYERS * 3


@pytest.mark.parametrize(
    ("family", "format_", "bound", "each_step"),
    [
        ("qwen3_moe", "block_fp8", IN_FP8, {"moe_layer": 2, "add_rmsnorm+quantize": 1, "add_rmsnorm": 3}),
        ("gpt_oss", "gpt_oss_mxfp4", IN_16_BITS, {"moe_layer": 2, "add_rmsnorm": 4, "scaled_gemm": 6}),
        ("glm4_moe", "bf16", IN_16_BITS, {"moe_layer": 1, "scaled_gemm+gate": 1}),
        ("llama", "static_fp8", IN_FP8, {"scaled_gemm+gate": 2, "add_rmsnorm+quantize": 3}),
    ],
)
def test_traced_model(family, format_, bound, each_step, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_SELF_CHECK", "1")
    reference = tiny_models.write(tmp_path, family, format_)
    with engine(tmp_path, "eager") as llm:
        (counts,) = generate(llm, reference, bound)
        assert "failed its check" not in llm.table
    # A CUDA graph's replay passes no Python.
    if not ON_GPU:
        assert {op: counts.get(op, 0) / STEPS for op in each_step} == each_step
        # Llama runs on vLLM's transformers backend, which has no table of angles.
        assert counts.get("rope_and_cache", 0) == STEPS * LAYERS * (family != "llama")


def test_the_sampler_keeps_to_top_k_and_top_p(tmp_path):
    reference = tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    shares, order = reference(torch.tensor(PROMPTS[:1])).logits[0, -1].softmax(-1).sort(descending=True)
    nucleus = shares[:4].sum() + shares[4] / 2
    with engine(tmp_path, logprobs_mode="processed_logprobs") as llm:
        count_launches()
        for keys, count in ({"top_k": 3}, 3), ({"top_p": nucleus.item()}, 5):
            sampling = vllm.SamplingParams(max_tokens=1, logprobs=20, detokenize=False, seed=0, **keys)
            (output,) = llm.generate({"prompt_token_ids": PROMPTS[0]}, sampling, use_tqdm=False)
            kept = {token for token, each in output.outputs[0].logprobs[0].items() if each.logprob > -1e4}
            assert kept == set(order[:count].tolist())
    assert launches()["sampling_filter"] == 2


def test_a_layer_that_is_left_runs_on_the_servers_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_SKIP", r"\.1\..*o_proj")
    reference = tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    with engine(tmp_path) as llm:
        (counts,) = generate(llm, reference, IN_16_BITS)
        rows = [line.split() for line in llm.table.splitlines() if "o_proj" in line]
    assert [row[1:4] for row in rows] == [["1", "warpsmith", "bf16"], ["1", "vllm", "WARPSMITH_SKIP"]]
    assert counts["scaled_gemm"] == STEPS * (LAYERS * 3 - 1)


@pytest.mark.parametrize(
    ("family", "format_"),
    [("qwen3_moe", "static_fp8"), ("qwen3_moe", "awq"), ("qwen3_moe", "modelopt_nvfp4"), ("gpt_oss", "gpt_oss_mxfp4")],
)
def test_new_weights_replace_the_old(family, format_, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_RELOAD_MODE", "direct")
    for folder in "old", "new":
        (tmp_path / folder).mkdir()
    tiny_models.write(tmp_path / "old", family, format_)
    reference = tiny_models.write(tmp_path / "new", family, format_, seed=1)
    with engine(tmp_path / "old", "eager" if ON_GPU else None, enable_prefix_caching=False) as llm:
        assert largest_error(llm, reference) > 1
        llm.collective_rpc("reload_weights", kwargs={"weights_path": str(tmp_path / "new")})
        generate(llm, reference, IN_FP8 if format_ == "static_fp8" else IN_16_BITS)


@pytest.mark.parametrize("format_", ["awq", "compressed_int4"])
def test_there_is_one_copy_of_the_weights(format_, tmp_path):
    def strays(model):
        held = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
        methods = [getattr(module, "quant_method", None) for module in model.modules()]
        served = [getattr(method, "linear", None) or getattr(method, "experts", None) for method in methods]
        tensors = [each for layer in served if layer for matrix in layer.matrices for each in matrix.tensors().values()]
        return len(tensors), sum(each.untyped_storage().data_ptr() not in held for each in tensors)

    tiny_models.write(tmp_path, "qwen3_moe", format_)
    with engine(tmp_path) as llm:
        assert llm.apply_model(strays) == [(LAYERS * (4 * 3 + 1), 0)]


@pytest.mark.parametrize("expert_parallel", [False, True], ids=["tensor_parallel", "expert_parallel"])
def test_two_ranks(expert_parallel, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_ALLREDUCE", str(int(expert_parallel)))
    # Each rank's heads must fill whole blocks of scales.
    monkeypatch.setitem(tiny_models.COMMON, "head_dim", 128)
    reference = tiny_models.write(tmp_path, "qwen3_moe", "block_fp8")
    with engine(tmp_path, "eager", **TWO_RANKS, enable_expert_parallel=expert_parallel) as llm:
        ranks = generate(llm, reference, IN_FP8)
    assert [counts["moe_layer"] for counts in ranks] == [STEPS * LAYERS] * 2
    fused = STEPS * LAYERS * 2 * expert_parallel
    assert [counts.get("allreduce_rmsnorm", 0) for counts in ranks] == [fused] * 2
