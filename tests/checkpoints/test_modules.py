"""Holds plans against the modules that transformers builds from the same config."""

import json
import re
import struct

import pytest

from tests.cli.tool import ROOT, warpsmith

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SHARED = ROOT.parent / "shared/model_configs"
REAL = [path for path in (*SHARED.glob("*.json"), *SHARED.glob("*/config.json")) if "quant_config" not in path.name]
SMALL = {"num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2}
CONFIGS = {str(path.relative_to(SHARED)): json.loads(path.read_text()) for path in sorted(REAL)}
CONFIGS |= {family: SMALL | {"model_type": family} for family in ("mistral", "qwen2", "qwen2_moe", "granitemoe")}
CONFIGS["biased llama"] = SMALL | {"model_type": "llama", "attention_bias": True, "mlp_bias": True}
THEIR_TYPES = {"kimi_k2": "deepseek_v3", "minimax_m3": "minimax_m3_vl_text"}
# Kimi-K3's additions to Kimi Linear, which transformers does not have.
THEY_LACK = {"routed_expert_hidden_size": None, "mla_use_output_gate": False, "hidden_act": "silu"}
# What a report lists as not covered, and what is no product.
NOT_PLANNED = re.compile(
    r"embed|conv|hc|compressor|indexer|o_a_proj|shared_expert_gate|\.[fg]_[ab]_proj|\.b_proj|forget_gate|tid2eid"
)


def planned(folder):
    done = warpsmith("compile", "--model", folder, "--arch", "sm_90a", "--plan")
    return json.loads(done.stdout), done.stderr


def planned_modules(plan):
    for kernel in plan["$weights"]["kernels"].values():
        for matrix in kernel["matrices"].values():
            modules = matrix["fused"] + [module for part in matrix["parts"] for module in part["modules"]]
            for name in (prefix + module for prefix in matrix["prefixes"] for module in modules):
                yield from (name.format(layer=layer, expert=0) for layer in kernel["layers"] or [0])


@pytest.mark.parametrize("name", CONFIGS)
def test_every_matrix_is_planned_in_its_shape(name, tmp_path):
    fields = CONFIGS[name].get("text_config", CONFIGS[name]) | {"quantization_config": None, "expert_dtype": None}
    fields |= THEY_LACK if fields["model_type"] == "kimi_linear" else {}
    theirs = {
        key: value for key, value in fields.items() if key not in ("model_type", "quantization_config", "auto_map")
    }
    config = transformers.AutoConfig.for_model(THEIR_TYPES.get(fields["model_type"], fields["model_type"]), **theirs)
    with torch.device("meta"):
        tensors = transformers.AutoModel.from_config(config).state_dict(prefix="model.")
    # The planner itself holds every shape and bias against these headers.
    header = json.dumps({key: {"dtype": "BF16", "shape": list(each.shape)} for key, each in tensors.items()}).encode()
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    config.save_pretrained(tmp_path)
    plan, report = planned(tmp_path)
    assert set(re.findall(r"checking (\w+)", report)) <= {"lm_head"}, report
    assert "not understood" not in report, report
    matrices = {key.removesuffix(".weight") for key, each in tensors.items() if each.ndim > 1 and "bias" not in key}
    assert {key for key in matrices - set(planned_modules(plan)) if not NOT_PLANNED.search(key)} == set()

    if name.endswith(".json"):
        (tmp_path / "config.json").write_text(json.dumps({"tie_word_embeddings": config.tie_word_embeddings} | fields))
        assert planned(tmp_path)[0]["kernels"] == plan["kernels"]
