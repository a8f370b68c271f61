"""Whole models of two layers, saved in each format, and the transformers models that the files stand for."""

import json

import torch
import transformers
from safetensors.torch import save_file

COMMON = {"vocab_size": 256, "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}
COMMON |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "max_position_embeddings": 256}
COMMON |= {"num_experts_per_tok": 2, "tie_word_embeddings": False, "eos_token_id": None, "pad_token_id": None}
EXPERTS = 8
FAMILIES = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": {"num_experts": EXPERTS, "moe_intermediate_size": 256, "norm_topk_prob": True},
    # Sigmoid scores, a bias, groups and a factor; a shared expert; a dense first layer; biases in q, k and v.
    "glm4_moe": {"n_routed_experts": EXPERTS, "moe_intermediate_size": 128, "n_group": 2, "topk_group": 1}
    | {"routed_scaling_factor": 2.5, "attention_bias": True, "first_k_dense_replace": 1, "num_nextn_predict_layers": 0},
    "gpt_oss": {"num_local_experts": EXPERTS, "hidden_size": 160, "intermediate_size": 160, "sliding_window": 4}
    | {"max_position_embeddings": 131072},
}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def random_model(family, seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **COMMON | FAMILIES[family], experts_implementation="eager")
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for name, tensor in model.requires_grad_(False).state_dict().items():
        noise = torch.randn_like(tensor)
        tensor.copy_(1 + noise / 8 if "norm" in name else noise if "embed" in name else noise / 16)
        _steady_routing(name, tensor, is_transposed=family == "gpt_oss")
        tensor.copy_(tensor.bfloat16())
    return model


def _steady_routing(name, tensor, is_transposed):
    """Rounding must not change who is chosen. So the routers read channels that only the embedding writes."""
    if "embed" in name:
        tensor[:, :EXPERTS] = torch.tensor([-3, -2.4, -1.9, -1, -0.3, 0.1, 1.1, 2.6])[
            torch.rand(len(tensor), EXPERTS).argsort()
        ]
    elif "norm" in name:
        tensor[:EXPERTS] = 1
    elif name.endswith((".gate.weight", ".router.weight")):
        tensor.copy_(torch.eye(*tensor.shape))
    elif "o_proj" in name or "down_proj" in name:
        (tensor if (is_transposed and "down" in name) or "bias" in name else tensor.mT)[..., :EXPERTS] *= 1e-3


def matrices(model):
    """The checkpoint's tensors, as views of the model's."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        stem, _, last = name.rpartition(".")
        if model.config.model_type == "gpt_oss" or not stem.endswith(".experts"):
            tensors[name] = tensor
            continue
        for expert, stacked in enumerate(tensor):
            parts = last.split("_")[:-1]
            for part, matrix in zip(parts, stacked.chunk(len(parts)), strict=True):
                tensors[f"{stem}.{expert}.{part}_proj.weight"] = matrix
    return tensors


def save(folder, family, quantize=None, quantization=None, seed=0):
    """`quantize` gives a matrix's tensors by their suffixes, and the values that they stand for."""
    model, stored = random_model(family, seed), {}
    for name, tensor in matrices(model).items():
        if quantize and name.endswith("_proj.weight") and family != "gpt_oss":
            tensors, values = quantize(tensor)
            stored |= {name.removesuffix("weight") + suffix: each for suffix, each in tensors.items()}
            tensor.copy_(values)
        elif quantize and name.endswith("_proj"):
            tensors, values = quantize(tensor.mT)
            stored |= {
                name + "_blocks": tensors["weight_packed"].unflatten(-1, (-1, 16)),
                name + "_scales": tensors["weight_scale"],
            }
            tensor.copy_(values.mT)
        else:
            stored[name] = tensor.bfloat16() if "correction" not in name else tensor
    save_file({name: tensor.contiguous() for name, tensor in stored.items()}, folder / "model.safetensors")
    config = json.loads(model.config.to_json_string()) | {"architectures": [type(model).__name__], "dtype": "bfloat16"}
    (folder / "config.json").write_text(
        json.dumps(config | ({"quantization_config": quantization} if quantization else {}))
    )
    return model


def _scales(weight, rows, k, largest):
    """One for each block, no two alike, and then one for each weight."""
    blocks = weight.unflatten(-1, (-1, k)).unflatten(-3, (-1, rows)).abs().amax((-1, -3))
    return blocks * (1 + torch.rand_like(blocks) / 2) / largest


def _spread(scales, weight):
    rows, k = (whole // part for whole, part in zip(weight.shape[-2:], scales.shape[-2:], strict=True))
    return scales.float().repeat_interleave(rows, -2).repeat_interleave(k, -1)


def _nibbles(codes, bits=8, order=None):
    fields = codes.int().unflatten(-1, (-1, bits // 4))
    fields = fields[..., order] if order else fields
    return (fields << torch.arange(0, bits, 4)).sum(-1).to(torch.uint8 if bits == 8 else torch.int32)


def _fp8(weight, rows, k):
    scales = _scales(weight, rows, k, 448)
    codes = (weight / _spread(scales, weight)).to(torch.float8_e4m3fn)
    return codes, scales, codes.float() * _spread(scales, weight)


def _fp4(weight, scales):
    codes = (weight[..., None] / _spread(scales, weight)[..., None] - E2M1).abs().argmin(-1)
    return _nibbles(codes), E2M1[codes] * _spread(scales, weight)


def _int4(weight, has_zeros):
    scales = _scales(weight, 1, 32, 7).bfloat16()
    zeros = torch.randint(7, 10, scales.shape) if has_zeros else torch.full(scales.shape, 8)
    codes = (weight / _spread(scales, weight) + _spread(zeros, weight)).round().clamp(0, 15)
    return codes, scales, zeros, (codes - _spread(zeros, weight)) * _spread(scales, weight)


def block_fp8(weight):
    codes, scales, values = _fp8(weight, 128, 128)
    return {"weight": codes, "weight_scale_inv": scales}, values


def static_fp8(weight):
    codes, scales, values = _fp8(weight, *weight.shape)
    return {"weight": codes, "weight_scale": scales.reshape(()), "input_scale": torch.tensor(0.06)}, values


def channel_fp8(weight):
    codes, scales, values = _fp8(weight, 1, weight.shape[1])
    return {"weight": codes, "weight_scale": scales}, values


def mxfp8(weight):
    exponents = _scales(weight, 1, 32, 448).log2().ceil()
    codes = (weight / _spread(exponents.exp2(), weight)).to(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale": (exponents + 127).byte()}, codes.float() * _spread(
        exponents.exp2(), weight
    )


def mxfp4(weight):
    exponents = _scales(weight, 1, 32, 6).log2().round()
    codes, values = _fp4(weight, exponents.exp2())
    return {"weight_packed": codes, "weight_scale": (exponents + 127).byte()}, values


def modelopt_nvfp4(weight):
    factor = torch.tensor(1 / 3000)
    scales = (_scales(weight, 1, 16, 6) / factor).to(torch.float8_e4m3fn)
    codes, values = _fp4(weight, scales.float() * factor)
    return {
        "weight": codes,
        "weight_scale": scales,
        "weight_scale_2": factor,
        "input_scale": torch.tensor(0.01),
    }, values


def compressed_nvfp4(weight):
    tensors, values = modelopt_nvfp4(weight)
    renamed = {"weight_packed": tensors["weight"], "weight_scale": tensors["weight_scale"]}
    divisors = {"weight_global_scale": 1 / tensors["weight_scale_2"], "input_global_scale": 1 / tensors["input_scale"]}
    return renamed | {name: each.reshape(1) for name, each in divisors.items()}, values


def compressed_int4(weight):
    codes, scales, zeros, values = _int4(weight, True)
    tensors = {"weight_packed": _nibbles(codes, 32), "weight_scale": scales, "weight_shape": torch.tensor(weight.shape)}
    return tensors | {"weight_zero_point": _nibbles(zeros.T, 32).T}, values


def awq(weight):
    codes, scales, zeros, values = _int4(weight, True)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    return {"qweight": _nibbles(codes.T, 32, order), "qzeros": _nibbles(zeros.T, 32, order), "scales": scales.T}, values


def gptq(weight):
    codes, scales, zeros, values = _int4(weight, False)
    tensors = {"qweight": _nibbles(codes, 32).T, "qzeros": _nibbles(zeros.T - 1, 32), "scales": scales.T}
    return tensors | {"g_idx": torch.arange(weight.shape[1], dtype=torch.int32) // 32}, values


def _compressed(preset, packing, **changes):
    from compressed_tensors.quantization import preset_name_to_scheme

    scheme = preset_name_to_scheme(preset, ["Linear"]).model_dump(mode="json")
    scheme["weights"] |= changes
    fields = {"quant_method": "compressed-tensors", "format": packing, "config_groups": {"group_0": scheme}}
    return fields | {"ignore": ["lm_head", "re:.*mlp.gate$"]}


_SKIPPED = ["lm_head", *(f"model.layers.{layer}.mlp.gate" for layer in range(2))]
_INT4 = {"bits": 4, "group_size": 32}
FORMATS = {
    "bf16": (None, None),
    "block_fp8": (
        block_fp8,
        {
            "quant_method": "fp8",
            "activation_scheme": "dynamic",
            "weight_block_size": [128, 128],
            "ignored_layers": _SKIPPED,
        },
    ),
    "static_fp8": (static_fp8, {"quant_method": "fp8", "activation_scheme": "static", "ignored_layers": _SKIPPED}),
    "channel_fp8": (channel_fp8, _compressed("FP8_DYNAMIC", "float-quantized")),
    "mxfp8": (mxfp8, _compressed("MXFP8", "mxfp8-quantized")),
    "gpt_oss_mxfp4": (mxfp4, {"quant_method": "mxfp4"}),
    "compressed_mxfp4": (mxfp4, _compressed("MXFP4A16", "mxfp4-pack-quantized")),
    "modelopt_fp8": (static_fp8, {"quant_method": "modelopt", "quant_algo": "FP8", "ignore": _SKIPPED}),
    "modelopt_nvfp4": (
        modelopt_nvfp4,
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16, "ignore": _SKIPPED},
    ),
    "compressed_nvfp4": (compressed_nvfp4, _compressed("NVFP4", "nvfp4-pack-quantized")),
    "compressed_int4": (compressed_int4, _compressed("W4A16_ASYM", "pack-quantized", group_size=32)),
    "awq": (awq, {"quant_method": "awq", **_INT4, "zero_point": True, "modules_to_not_convert": _SKIPPED}),
    "gptq": (gptq, {"quant_method": "gptq", **_INT4, "sym": True, "desc_act": False}),
}


def write(folder, family, format_, seed=0):
    return save(folder, family, *FORMATS[format_], seed)
