import json

import pytest

from scripts import model_table
from tests.cli.configs import GROUPED, TINY
from tests.cli.tool import ROOT, compile_to, warpsmith

REAL_CONFIGS = sorted(
    path for path in (ROOT.parent / "shared/model_configs").glob("*.json") if "quant_config" not in path.name
)


def gemm_shapes(kernels):
    return {name: (e.get("groups", 1), e["n"], e["k"]) for name, e in kernels.items() if e["op"] == "scaled_gemm"}


def test_latent_attention_and_shared_experts(plan):
    kernels, _ = plan(TINY, "--tp", 2)
    assert gemm_shapes(kernels) == {
        "qkv_a_proj": (1, 320, 256),
        "q_b_proj": (1, 256, 128),
        "kv_b_proj": (1, 256, 128),
        "o_proj": (1, 256, 128),
        "gate_up_proj": (1, 512, 256),
        "down_proj": (1, 256, 256),
        "experts_gate_up": (8, 256, 256),
        "experts_down": (8, 256, 128),
        "shared_gate_up_proj": (1, 256, 256),
        "shared_down_proj": (1, 256, 128),
        "router_logits": (1, 8, 256),
    }
    assert kernels["allreduce_norm"]["world"] == 2
    assert (kernels["merge_pair_base_e"]["head_dim"], kernels["merge_ragged_base_2"]["head_dim"]) == (64, 128)


def test_key_value_heads_replicate_and_experts_spread(plan):
    kernels, _ = plan(GROUPED, "--tp", 4, "--ep", 2)
    assert gemm_shapes(kernels) == {
        "qkv_proj": (1, 512, 512),
        "o_proj": (1, 512, 256),
        "experts_gate_up": (8, 768, 512),
        "experts_down": (8, 512, 384),
        "router_logits": (1, 16, 512),
    }
    assert (kernels["moe_layer"]["local_experts"], kernels["moe_layer"]["intermediate"]) == (8, 384)


DEEPSEEK = {"scoring": "sigmoid", "bias": "select", "groups": 4, "top_groups": 2, "renormalize": True, "scale": 2.5}
DELTA_NET = {
    f"linear_{key}": 128 if "dim" in key else 2
    for key in ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim")
}
SWIGLU = {"swiglu_limit": 7, "swiglu_alpha": 1.702}
CLAMPED = {"limit": 7, "alpha": 1.702, "up_offset": 1}
INDEXER = {"index_n_heads": 2, "index_head_dim": 128}
FAMILIES = {
    "deepseek_v2": (
        TINY | {"topk_method": "greedy", "norm_topk_prob": False},
        {"router": {"scoring": "softmax", "groups": 1, "scale": 2.5}},
    ),
    "kimi_k2": (TINY, {"router": DEEPSEEK}),
    "deepseek_v32": (TINY | INDEXER, {"router": DEEPSEEK, "indexer_q_proj": {"n": 256, "k": 128}}),
    "deepseek_v4": (
        TINY | INDEXER | SWIGLU | {"scoring_func": "sqrtsoftplus", "head_dim": 128, "o_groups": 2, "o_lora_rank": 128},
        {"router": {"scoring": "sqrt_softplus", "bias": "select", "groups": 1}, "experts_activation": {"limit": 7}},
    ),
    "glm4_moe": (TINY, {"router": DEEPSEEK}),
    "gpt_oss": (
        GROUPED | SWIGLU,
        {"router": {"renormalize": True}, "experts_activation": CLAMPED | {"interleaved": True}},
    ),
    "llama4_text": (
        GROUPED,
        {"router": {"scoring": "sigmoid", "renormalize": False}, "shared_activation": {"width": 1024}},
    ),
    "minimax_m2": (GROUPED, {"router": {"scoring": "sigmoid", "bias": "select", "renormalize": True}}),
    "minimax_m3": (
        GROUPED
        | SWIGLU
        | {
            "moe_layer_freq": [0, 1, 1, 1],
            "dense_intermediate_size": 256,
            "shared_intermediate_size": 128,
            "routed_scaling_factor": 2,
        },
        {"router": {"scale": 2}, "norm": {"weight_offset": 1}, "activation": CLAMPED | {"width": 256}},
    ),
    "mixtral": (GROUPED, {"router": {"scoring": "softmax", "renormalize": True}}),
    "qwen3": (GROUPED, {"norm": {"eps": 1e-5, "weight_offset": 0}, "activation": {"width": 1024}}),
    "qwen3_moe": (GROUPED, {"router": {"renormalize": False}}),
    "qwen3_next": (
        GROUPED | DELTA_NET,
        {"norm": {"weight_offset": 1}, "qkv_proj": {"n": 2560}, "in_proj_qkvz": {"n": 1024}},
    ),
    "qwen2": (GROUPED, {"qkv_proj": {"epilogue": {"bias": True}}}),
    "granitemoe": (GROUPED, {"router": {"scoring": "softmax", "renormalize": True}}),
    "gemma4_text": (
        GROUPED
        | {"layer_types": ["sliding_attention", "full_attention"] * 2, "hidden_activation": "gelu_pytorch_tanh"}
        | {"enable_moe_block": True, "top_k_experts": 2, "attention_k_eq_v": True, "global_head_dim": 256},
        {"router": {"expert_scale": True}, "global_qk_proj": {"n": 2560}, "moe_layer": {"activation": "gelu_tanh"}},
    ),
    "kimi_linear": (
        TINY
        | {"hidden_act": "situ", "activation_situ_beta": 4, "activation_situ_linear_beta": 25}
        | {"layer_types": ["full_attention"] * 8, "routed_expert_hidden_size": 128},
        {"moe_layer": {"gate_softcap": 4, "up_softcap": 25, "hidden": 128}, "router": DEEPSEEK},
    ),
    "qwen3_5_moe_text": (GROUPED | DELTA_NET, {"router": {"renormalize": True}}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_what_only_the_modelling_code_says(plan, family):
    config, expected = FAMILIES[family]
    kernels, report = plan({"model_type": "a wrapper", "text_config": config | {"model_type": family}})
    for name, keys in expected.items():
        assert keys.items() <= kernels[name].items(), report


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (TINY | {"model_type": "bert"}, (), ':2:16: model_type: the family "bert" is unknown'),
        (TINY | {"n_group": None}, (), ": the field n_group is missing"),
        (TINY | {"n_routed_experts": None}, (), "n_routed_experts or num_experts or num_local_experts is missing"),
        (
            TINY | {"hidden_size": "256"},
            (),
            ':6:17: hidden_size: expected a whole number from 1 to 16777216, but found "256"; remove the quotes',
        ),
        (TINY | {"num_hidden_layers": 10**6}, (), "more than the limit of 1024"),
        (
            TINY,
            ("--tp", 3),
            "num_attention_heads: 4 cannot be split evenly over 3 ranks (--tp 3 --ep 1); --tp can be 1, 2 or 4",
        ),
        (GROUPED | {"moe_intermediate_size": 770}, ("--tp", 4), "over 4 ranks (--tp 4 --ep 1); use --ep 2"),
        (TINY | {"topk_method": "lottery"}, (), 'topk_method: "lottery" is not understood in this family'),
        (GROUPED, ("--ep", 3), "num_experts: 16 cannot be split evenly over 3 ranks"),
        (TINY | {"routed_scaling_factor": float("nan")}, (), "routed_scaling_factor: expected a finite number"),
        (TINY | {"norm_topk_prob": "yes"}, (), "norm_topk_prob: expected true or false"),
        ([], (), "the field model_type is missing"),
    ],
    ids=range(12),
)
def test_a_fault_gives_the_numbers_and_the_way_out(plan, config, flags, message):
    assert message in plan(config, *flags, status=1)


def test_a_field_or_an_activation_that_is_not_understood_is_named(plan):
    kernels, report = plan(GROUPED | {"clip_qkv": 8, "hidden_act": "xielu"})
    assert "clip_qkv:\n      not understood" in report
    assert "no kernel computes xielu" in report
    assert "moe_layer" not in kernels
    assert {"experts_down", "qkv_proj"} <= kernels.keys()


def test_unused_fields_are_no_obstacle(plan):
    unquantised = TINY | {"quantization_config": None}
    assert plan(
        unquantised | {"rope_limit": [0.0, float("inf"), float("nan")], "top_k": 50, "hidden_size": 256.0}
    ) == plan(unquantised)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_people_save_it_gives_the_same_kernels(tmp_path, encoding):
    dense = GROUPED | {"model_type": "qwen3", "quantization_config": None}
    other = tmp_path / "моя модель.json"
    text = json.dumps(dict(reversed(dense.items())) | {"torch_dtype": "BF16", "head_dim": 128.0}, indent=1)
    other.write_text(text, encoding=encoding, newline="\r\n")
    (tmp_path / "config.json").write_text(json.dumps(dense))
    flags = ("--arch", "sm90a", "--emit", "fuse")
    assert (
        warpsmith("compile", "--model", other, *flags).stdout
        == warpsmith("compile", "--model", tmp_path, *flags).stdout
    )


def test_the_plan_gives_the_same_kernels(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(GROUPED | {"model_type": "qwen3", "quantization_config": None}))
    warpsmith("compile", "--model", config, "--arch", "sm_90a", "--plan", "-o", tmp_path / "plan.json")
    planned = compile_to(tmp_path / "planned.mlir", tmp_path / "plan.json", "--emit", "fuse")
    assert planned.read_text() == warpsmith("compile", "--model", config, "--arch", "sm_90a", "--emit", "fuse").stdout


@pytest.mark.parametrize("path", REAL_CONFIGS, ids=lambda path: path.stem)
def test_real_configs_give_a_valid_plan(path):
    spec = warpsmith("compile", "--model", path, "--tp", 8, "--ep", 8, "--arch", "sm_90a", "--plan").stdout
    assert "fuse.kernel" in warpsmith("compile", "-", "--emit", "fuse", input=spec).stdout


def test_a_hub_name_is_not_a_path(tmp_path):
    done = warpsmith("compile", "--model", "Qwen/Qwen3-8B", "--arch", "sm_90a", "--plan", status=1, cwd=tmp_path)
    assert done.stderr.startswith("Qwen/Qwen3-8B: No such file or directory. A model is not downloaded by its name")


def test_the_table_of_families_is_current():
    page = model_table.PAGE.read_text()
    assert [name for names in model_table.families() for name in names if f"`{name}`" not in page] == []
    assert model_table.table("mixtral") in page
