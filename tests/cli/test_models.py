import json

import pytest

from tests.cli.tool import EXAMPLES, ROOT, compile_to, warpsmith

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
REAL_CONFIGS = sorted(
    path for path in (ROOT.parent / "shared/model_configs").glob("*.json") if "quant_config" not in path.name
)


@pytest.fixture
def plan(tmp_path):
    """Gives the entries by name and the report, or the message."""

    def run(config, *flags, arch="sm_90a", status=0):
        (tmp_path / "config.json").write_text(json.dumps(config, indent=1))
        done = warpsmith("compile", "--model", tmp_path, "--arch", arch, "--plan", *flags, status=status)
        return (
            done.stderr
            if status
            else ({entry["name"]: entry for entry in json.loads(done.stdout)["kernels"]}, done.stderr)
        )

    return run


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
    "qwen3_5_moe_text": (GROUPED | DELTA_NET, {"router": {"renormalize": True}}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_what_only_the_modelling_code_says(plan, family):
    config, expected = FAMILIES[family]
    # GEMMs take longest to plan.
    unquantised = {} if any("proj" in name for name in expected) else {"quantization_config": None}
    kernels, report = plan({"model_type": "a wrapper", "text_config": config | {"model_type": family} | unquantised})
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
            "num_attention_heads: 4 cannot be split evenly over 3 ranks (--tp 3 --ep 1); --tp can be 1 or 2",
        ),
        (GROUPED, ("--tp", 4), "share of 768 is 192, which cuts a scale block of 128 (--tp 4 --ep 1); use --ep 2"),
        (GROUPED, ("--ep", 3), "num_experts: 16 cannot be split evenly over 3 ranks"),
        (TINY | {"routed_scaling_factor": float("nan")}, (), "routed_scaling_factor: expected a finite number"),
        (TINY | {"norm_topk_prob": "yes"}, (), "norm_topk_prob: expected true or false"),
        ([], (), "the field model_type is missing"),
    ],
    ids=range(11),
)
def test_a_fault_gives_the_numbers_and_the_way_out(plan, config, flags, message):
    assert message in plan(config, *flags, status=1)


@pytest.mark.parametrize(
    ("quantization", "reason"),
    [
        (None, "not quantised"),
        ({"quant_method": "fp8"}, "one scale per tensor"),
        (FP8 | {"activation_scheme": "static"}, "static activation scales"),
        ({"quant_method": "awq"}, 'the method "awq"'),
        (
            FP8 | {"modules_to_not_convert": ["model.layers.*.self_attn", "re:.*experts\\.\\d+"]},
            "leaves these weights unquantised",
        ),
    ],
)
def test_other_weights_get_no_near_match(plan, quantization, reason):
    kernels, report = plan(GROUPED | {"quantization_config": quantization})
    assert reason in report
    assert not gemm_shapes(kernels)
    assert {"router", "norm"} <= kernels.keys()


def test_a_skipped_gate_is_not_a_gate_projection(plan):
    skipped = ["gate", "model.layers.0.self_attn.q_proj"]
    kernels, _ = plan(GROUPED | {"quantization_config": FP8 | {"modules_to_not_convert": skipped}})
    assert {"experts_gate_up", "qkv_proj"} <= kernels.keys()


def test_a_quant_config_beside_the_file_is_read(plan, tmp_path):
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4", "group_size": 16}}')
    kernels, report = plan(GROUPED | {"quantization_config": None})
    assert "NVFP4" in report
    assert not gemm_shapes(kernels), "Hopper has no FP4"


def test_unused_fields_are_no_obstacle(plan):
    unquantised = TINY | {"quantization_config": None}
    assert plan(unquantised | {"limit": [0.0, float("inf"), float("nan")], "top_k": 50, "hidden_size": 256.0}) == plan(
        unquantised
    )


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
