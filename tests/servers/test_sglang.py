"""The plug-in inside SGLang's real model runner, on the simulator, against transformers in f32."""

import multiprocessing
import os
import socket
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import pytest
import torch

from tests.servers import tiny_models

HARNESS = "tests.servers.sglang_on_cpu"
TOKENS = torch.randint(256, (4, 5), generator=torch.Generator().manual_seed(0))
#: Of the logits. Each rounding of the activations to e4m3 loses about 2.5%.
TOLERANCES = {"bf16": 0.015, "e4m3": 0.1}


def _call(function, *arguments, **keywords):
    return getattr(import_module(HARNESS), function)(*arguments, **keywords)


def forks(count):
    """Of one process that has imported SGLang, which takes longer than all that they do."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([HARNESS])
    return ProcessPoolExecutor(count, context, max_tasks_per_child=1)


@pytest.fixture
def sglang(tmp_path):
    """Calls a function of the harness on each rank, for the checkpoint in `tmp_path`, and gives the first's result."""

    def call(function, flags=None, environment=None, **keywords):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            flags = {"nccl_port": unused.getsockname()[1], **(flags or {})}
        environment = {"WARPSMITH_ENABLE": "1", "WARPSMITH_CACHE": os.environ["WARPSMITH_CACHE"], **(environment or {})}
        ranks = range(flags.get("tp_size", 1))
        with forks(len(ranks)) as pool:
            calls = [pool.submit(_call, function, tmp_path, environment, flags, rank, **keywords) for rank in ranks]
            return next(iter([each.result() for each in calls]))

    return call


def assert_agrees(got, want, activations):
    """Rounding may tip a near tie between two experts, so one row in four may be further off."""
    errors = ((torch.tensor(got) - want).norm(dim=-1) / want.norm(dim=-1)).flatten()
    assert errors.quantile(0.75, interpolation="lower") < TOLERANCES[activations]
    assert errors.max() < 0.6


def assert_generates(sglang, model, activations, flags=None, environment=None, **keywords):
    result = sglang("generate", flags, environment, tokens=TOKENS.tolist(), **keywords)
    assert_agrees(result.logits, model(TOKENS).logits[:, -2:], activations)
    return result


def rows(log):
    """The start-up table: for each layer, who runs it and as what."""
    return {name: " ".join(rest) for name, _, *rest in map(str.split, log.splitlines()[2:])}


def symmetric_int4(weight):
    tensors, values = tiny_models.gptq(weight)
    packed = {"weight_packed": tensors["qweight"].T, "weight_scale": tensors["scales"].T}
    return packed | {"weight_shape": torch.tensor(weight.shape)}, values


def mxfp8(weight):
    tensors, values = tiny_models.mxfp8(weight)
    return {"weight": tensors["weight"], "weight_scale_inv": tensors["weight_scale"]}, values


def quantized(format_):
    """Where SGLang loads another flavour of a format than vLLM does."""
    quantize, config = tiny_models.FORMATS[format_]
    if format_ == "compressed_int4":
        config["config_groups"]["group_0"]["weights"]["symmetric"] = True
        return symmetric_int4, config
    if format_ == "mxfp8":
        return mxfp8, tiny_models.FORMATS["block_fp8"][1] | {"quant_method": "mxfp8", "weight_block_size": [1, 32]}
    return quantize, config


FORMATS = [
    ("block_fp8", {}, "e4m3/1x128 x e4m3/128x128"),
    ("bf16", {}, "bf16 x bf16"),
    ("static_fp8", {}, "e4m3/tensor x e4m3/row"),
    ("modelopt_fp8", {}, "e4m3/tensor x e4m3/row"),
    ("channel_fp8", {}, "e4m3/row x e4m3/row"),
    ("mxfp8", {}, "e4m3/1x32 x e4m3/1x32"),
    ("compressed_mxfp4", {}, "bf16 x e2m1/1x32"),
    ("compressed_nvfp4", {}, "bf16 x e2m1/1x16"),
    ("modelopt_nvfp4", {"moe_runner_backend": "marlin"}, "bf16 x e2m1/1x16"),
    ("compressed_int4", {}, "bf16 x u4/1x32"),
    ("gptq", {}, "bf16 x u4/1x32"),
    ("awq", {}, "bf16 x u4/1x32"),
    ("awq", {"quantization": "moe_wna16"}, "bf16 x u4/1x32"),
]


@pytest.mark.parametrize(("format_", "flags", "description"), FORMATS)
def test_every_format(sglang, tmp_path, pytestconfig, format_, flags, description):
    if format_ not in ("block_fp8", "bf16") and not pytestconfig.option.exhaustive:
        pytest.skip("compiles kernels of its own; give --exhaustive")
    model = tiny_models.save(tmp_path, "qwen3_moe", *quantized(format_))
    result = assert_generates(sglang, model, description[:4], flags)
    table = rows(result.log)
    assert table.pop("model.layers.*.mlp.gate") == "warpsmith bf16 x bf16"
    assert list(table.values()) == 3 * [f"warpsmith {description}"]
    # Two steps through two layers, each with a router and two more linears.
    assert (result.launches["moe_layer"], result.launches["scaled_gemm"]) == (4, 12)


@pytest.mark.parametrize(("format_", "normal"), [("block_fp8", "moe_layer quantized"), ("bf16", "moe_layer")])
def test_tokens_as_deepep_delivers_them(sglang, tmp_path, format_, normal):
    model = tiny_models.write(tmp_path, "qwen3_moe", format_)
    launches = assert_generates(
        sglang, model, format_.replace("block_fp8", "e4m3"), {"moe_a2a_backend": "deepep"}
    ).launches
    assert {name: count for name, count in launches.items() if "moe" in name} == {normal: 2, "moe_layer masked": 2}


def test_tensor_parallel_ranks_with_biases_and_a_scaling_factor(sglang, tmp_path):
    model = tiny_models.write(tmp_path, "glm4_moe", "bf16")
    result = assert_generates(sglang, model, "bf16", {"tp_size": 2}, scales_as_on_cuda=True)
    assert result.launches["moe_layer"] == 2
    assert rows(result.log)["model.layers.*.mlp.gate"] == "sglang Glm4MoeGate multiplies it itself"


def assert_block_agrees(sglang, model, flags, **keywords):
    x = torch.randn(8, model.config.hidden_size, generator=torch.Generator().manual_seed(0)).bfloat16().float()
    result, want = sglang("run_block", flags, x=x.tolist(), **keywords), model.model.layers[-1].mlp(x[None])
    assert_agrees(result.out, (want[0] if isinstance(want, tuple) else want)[0], "bf16")
    return result


def test_expert_parallel_ranks_count_a_fused_shared_expert_once(sglang, tmp_path, monkeypatch):
    config = {"n_routed_experts": 8, "moe_intermediate_size": 128, "n_group": 2, "topk_group": 1}
    config |= {"first_k_dense_replace": 1, "num_key_value_heads": 4}
    config |= {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "moe_layer_freq": 1}
    monkeypatch.setitem(tiny_models.FAMILIES, "deepseek_v3", config)
    model = tiny_models.write(tmp_path, "deepseek_v3", "bf16")
    flags = {"tp_size": 2, "ep_size": 2, "enforce_shared_experts_fusion": True}
    result = assert_block_agrees(sglang, model, flags, environment={"WARPSMITH_SKIP": "self_attn|layers.0"})
    assert result.launches == {"scaled_gemm": 1, "moe_layer": 1}


def test_gpt_oss_as_padded_for_marlin(sglang, tmp_path, monkeypatch):
    monkeypatch.setitem(tiny_models.FAMILIES["gpt_oss"], "swiglu_limit", 7.0)
    model = tiny_models.write(tmp_path, "gpt_oss", "gpt_oss_mxfp4")
    flags = {"moe_runner_backend": "marlin", "attention_backend": "triton"}
    result = assert_block_agrees(sglang, model, flags, environment={"WARPSMITH_SKIP": "self_attn"})
    assert result.launches == {"scaled_gemm": 1, "moe_layer": 1}


def test_up_loaded_before_gate_and_routing_left_to_the_layer(sglang, tmp_path):
    model = tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    result = assert_block_agrees(
        sglang, model, {"moe_runner_backend": "flashinfer_cutlass"}, leaves_routing_to_experts=True
    )
    assert result.launches == {"scaled_gemm": 1, "moe_layer": 1}


def test_activations_agree_with_sglangs_own_kernels(sglang, tmp_path):
    tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    settings = [
        {"gemm1_alpha": 1.702, "gemm1_clamp_limit": 2.0, "gate_up_interleaved": False},
        {"activation": "situ", "gemm1_alpha": 3.0, "gemm1_clamp_limit": 5.0},
        {"activation": "relu2", "is_gated": False, "apply_router_weight_on_input": True},
        # It clamps after the activation, and we do before.
        {"gemm1_clamp_limit": 2.0},
    ]
    result = sglang("run_both_ways", settings=settings)
    for got, want in zip(torch.tensor(result.ours), torch.tensor(result.stock), strict=True):
        assert (got - want).norm() < 0.003 * want.norm()
    assert result.traced == result.ours[0]
    assert result.launches == {"moe_layer": 3}
    assert "sglang     its activation is silu with clamp 2.0" in result.log


def test_each_way_to_call_a_linear(sglang, tmp_path):
    model, x = tiny_models.write(tmp_path, "qwen3_moe", "block_fp8"), torch.randn(3, 256).bfloat16().float()
    want = model.model.layers[0].self_attn.o_proj(x)
    for got in sglang("run_linear", x=x.tolist()):
        assert (torch.tensor(got) - want).norm() < 0.04 * want.norm()


def test_new_weights_reach_our_kernels_or_are_refused(sglang, tmp_path):
    (other := tmp_path / "other").mkdir()
    tiny_models.write(tmp_path, "qwen3_moe", "block_fp8")
    model = tiny_models.save(
        other, "qwen3_moe", lambda w: tiny_models.block_fp8(-w / 2), tiny_models.FORMATS["block_fp8"][1]
    )
    assert assert_generates(sglang, model, "e4m3", update_from=other).update[0]

    # The halves that SGLang has loaded for FlashInfer have changed places.
    model = tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    flags = {"moe_runner_backend": "flashinfer_cutlass"}
    is_done, message = assert_generates(sglang, model, "bf16", flags, update_from=tmp_path).update
    assert not is_done
    assert "warpsmith has converted some weights" in message


def test_random_weights_are_taken_too(sglang, tmp_path):
    tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    assert sglang("generate", {"load_format": "dummy"}, tokens=TOKENS.tolist()).launches["moe_layer"] == 4


@pytest.mark.parametrize(
    ("flags", "environment", "table", "launches"),
    [
        ({}, {"WARPSMITH_ENABLE": "0"}, {}, {}),
        (
            {"load_format": "presharded"},
            {},
            {"*": "sglang the loader of --load-format presharded lays out the weights itself"},
            {},
        ),
        (
            {},
            {"WARPSMITH_SKIP": "experts"},
            {"model.layers.*.mlp.experts": "sglang WARPSMITH_SKIP"},
            {"scaled_gemm": 12},
        ),
    ],
)
def test_what_is_left_runs_sglangs_own_code(sglang, tmp_path, flags, environment, table, launches):
    result = assert_generates(sglang, tiny_models.write(tmp_path, "qwen3_moe", "bf16"), "bf16", flags, environment)
    assert {name: row for name, row in rows(result.log).items() if not row.startswith("warpsmith")} == table
    assert result.launches == launches


@pytest.mark.parametrize(
    ("variables", "experts"),
    [
        ({}, "warpsmith bf16 x bf16"),
        (
            {"SGLANG_OPT_SM120_NVFP4_PHASE_LAYOUT": "1"},
            "sglang the model rearranges its weights between prefill and decode",
        ),
    ],
)
def test_layers_that_a_model_has_tied_to_sglangs_kernels_are_left(sglang, tmp_path, variables, experts):
    tiny_models.write(tmp_path, "qwen3_moe", "bf16")
    assert rows(sglang("take_tied_layers", variables=variables)) == {
        "tied_experts": "sglang the model has its own order of gate and up, and packs its routes",
        "tied_linear": "sglang the op before it may swizzle its scales for FlashInfer",
        "experts": experts,
    }


ROUTER = {"op": "moe_route", "experts": 16, "top_k": 3, "dtype": "f32", "renormalize": True, "bias": "select"}


@pytest.mark.parametrize(
    ("keys", "keywords"),
    [
        (
            {"scoring": "sigmoid", "groups": 4, "top_groups": 2, "shared_experts": 1},
            {"topk": 4, "num_fused_shared_experts": 1, "num_expert_group": 4, "topk_group": 2, "dp_real_rows": [1, 3]},
        ),
        (
            {"bias": "logit", "softcap": 2},
            {"scoring_func": "softmax", "moe_softcapping": 2.0, "num_token_non_padded": [4]},
        ),
        ({"scoring": "sqrt_softplus"}, {"scoring_func": "sqrtsoftplus", "apply_routed_scaling_factor_on_output": True}),
    ],
)
def test_compat_routes_as_sglangs_own_kernel(keys, keywords):
    torch.manual_seed(0)
    options = (ROUTER | keys, {"topk": 3, "routed_scaling_factor": 2.5} | keywords)
    with forks(1) as pool:
        theirs, ours = pool.submit(
            _call, "run_gates", torch.randn(6, 16).tolist(), torch.randn(16).tolist(), options
        ).result()
    assert ours[1] == theirs[1]
    torch.testing.assert_close(torch.tensor(ours[0]), torch.tensor(theirs[0]), rtol=1e-4, atol=0)
