"""The rotary embedding that `--model` plans, against the queries and keys that transformers hands to its attention."""

import json

import pytest
import warpsmith as runtime

from tests.cli.tool import warpsmith

SIZES = {"vocab_size": 64, "hidden_size": 256, "intermediate_size": 64, "moe_intermediate_size": 64}
SIZES |= {
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "pad_token_id": None,
}
FEW_EXPERTS = {"num_experts_per_tok": 2, "num_local_experts": 4, "num_experts": 4}
GROUPED = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "qwen2_moe": FEW_EXPERTS,
    "qwen3_moe": FEW_EXPERTS,
    "mixtral": FEW_EXPERTS,
    "gpt_oss": FEW_EXPERTS,
    "glm4_moe": {"use_qk_norm": True, "first_k_dense_replace": 1},
}
TOKENS = 9


@pytest.fixture
def torch(pytestconfig):
    if pytestconfig.option.device != "sim":
        pytest.skip("needs the compiler, which a GPU host may lack")
    return pytest.importorskip("torch")


def run_model(torch, folder, family, settings, op):
    """Returns the planned kernel, its positions and table, the attention module, and what each part of that gave."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    seen = {}

    def attend(_module, query, key, value, *_arguments, **_keywords):
        seen.update(query=query[0].transpose(0, 1), key=key[0].transpose(0, 1), value=value[0].transpose(0, 1))
        return torch.zeros(1, TOKENS, query.shape[1], value.shape[-1]), None

    def keep(name):
        def hook(_module, _inputs, output):
            seen[name] = output[0].bfloat16()
            return output.bfloat16().float()

        return hook

    transformers.AttentionInterface.register("recorded", attend)
    config = transformers.AutoConfig.for_model(family, **SIZES | settings)
    model = transformers.AutoModel.from_config(config, attn_implementation="recorded").requires_grad_(False)
    attention = model.layers[0].self_attn
    for parameter in attention.parameters():
        parameter.copy_(torch.randn_like(parameter).div(16 if parameter.dim() == 2 else 1).bfloat16())
    for name, child in attention.named_children():
        if "proj" in name:
            child.register_forward_hook(keep(name))
    positions = torch.randperm(50)[:TOKENS]
    model(torch.randint(64, (1, TOKENS)), position_ids=positions[None], use_cache=False)

    (folder / "config.json").write_text(json.dumps(config.to_dict() | {"dtype": "bfloat16"}))
    plan = json.loads(warpsmith("compile", "--model", folder, "--arch", "sm_90a", "--plan").stdout)
    (entry,) = (entry for entry in plan["kernels"] if entry["op"] == op)
    (folder / "rope.json").write_text(json.dumps({"kernels": [entry]}))
    warpsmith("compile", folder / "rope.json", "--arch", "sm_90a", "--no-cubin", "-o", folder / "rope.wsb")
    angles = torch.arange(50)[:, None] * model.rotary_emb.inv_freq
    table = torch.cat([angles.cos(), angles.sin()], 1) * model.rotary_emb.attention_scaling
    given = {"positions": positions, "cos_sin": table.bfloat16(), "slots": torch.arange(TOKENS)}
    return runtime.load(folder / "rope.wsb")[entry["name"]], given, attention, seen


def assert_close(got, want):
    """The table and the result are each rounded to bf16."""
    assert (got.float() - want).norm() <= 2**-8 * want.norm()


@pytest.mark.parametrize("family", GROUPED)
def test_grouped_attention(torch, tmp_path, family):
    kernel, given, attention, seen = run_model(torch, tmp_path, family, GROUPED[family], "rope_and_cache")
    if hasattr(attention, "q_norm"):
        given |= {"q_weight": attention.q_norm.weight.bfloat16(), "k_weight": attention.k_norm.weight.bfloat16()}
    k_cache, v_cache = torch.zeros(2, 1, TOKENS, 2, 64).bfloat16()
    qkv = torch.cat([seen["q_proj"], seen["k_proj"], seen["v_proj"]], 1)
    assert_close(kernel.run(qkv=qkv, **given, k_cache=k_cache, v_cache=v_cache)["q"], seen["query"])
    assert_close(k_cache[0], seen["key"])
    assert torch.equal(v_cache[0].float(), seen["value"])


@pytest.mark.parametrize("interleaves", [True, False])
def test_latent_attention(torch, tmp_path, interleaves):
    settings = {"q_lora_rank": None, "kv_lora_rank": 64, "num_key_value_heads": 4, "rope_interleave": interleaves}
    kernel, given, _, seen = run_model(torch, tmp_path, "deepseek_v3", settings, "mla_rope_and_cache")
    latent, k_pe = seen["kv_a_proj_with_mqa"].split(64, 1)
    cache = torch.zeros(1, TOKENS, 128).bfloat16()
    q = kernel.run(q_pe=seen["q_proj"].view(TOKENS, 4, -1)[..., -64:], k_pe=k_pe, latent=latent, **given, cache=cache)[
        "q_out"
    ]
    # transformers moves the pairs apart in both, which changes no score.
    scores = torch.einsum("qhd,kd->qhk", seen["query"][..., -64:], seen["key"][:, 0, -64:])
    assert_close(torch.einsum("qhd,kd->qhk", q.float(), cache[0, :, 64:].float()), scores)
    assert torch.equal(cache[0, :, :64], latent)
