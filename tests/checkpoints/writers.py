"""Small checkpoints, written by the formats' own libraries. A writer returns the values that its files stand for."""

import importlib.util
import json
import sys

import torch
import transformers
from safetensors.torch import save_file

CONFIG = {
    "model_type": "qwen2_moe",
    "dtype": "bfloat16",
    "num_hidden_layers": 1,
    "vocab_size": 100,
    "hidden_size": 128,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "norm_topk_prob": True,
    "intermediate_size": 128,
    "moe_intermediate_size": 128,
    "shared_expert_intermediate_size": 0,
}
LAYER = "model.layers.0."
SHAPES = {"self_attn.q_proj": (256, 128), "self_attn.k_proj": (64, 128), "self_attn.v_proj": (64, 128)}
SHAPES |= {"self_attn.o_proj": (128, 256), "mlp.gate": (4, 128)}
SHAPES |= {f"mlp.experts.{expert}.{part}_proj": (128, 128) for expert in range(4) for part in ("gate", "up", "down")}
SKIPPED = ["lm_head", LAYER + "mlp.gate"]


def linears():
    """A tree of modules. No two rows, blocks or modules are equally large, so a scale in a wrong place shows."""
    torch.manual_seed(0)
    root = torch.nn.Module()
    for name, (n, k) in ({LAYER + name: shape for name, shape in SHAPES.items()} | {"lm_head": (100, 128)}).items():
        *path, last = name.split(".")
        parent = root
        for step in path:
            if not hasattr(parent, step):
                parent.add_module(step, torch.nn.Module())
            parent = getattr(parent, step)
        module = torch.nn.Linear(k, n, bias=last in ("q_proj", "k_proj", "v_proj"), dtype=torch.bfloat16)
        size = (0.5 + torch.rand(1)) * (0.5 + torch.rand(n, 1)) * (0.5 + torch.rand(k // 32)).repeat_interleave(32)
        module.weight.data.copy_(torch.randn(n, k) * size / k**0.5)
        parent.add_module(last, module.requires_grad_(False))
    return root


def modules_of(root, *, skipped=()):
    return {name: each for name, each in root.named_modules() if hasattr(each, "in_features") and name not in skipped}


def values_of(root):
    return {name: tensor.float().clone() for name, tensor in root.state_dict().items()}


def save(folder, tensors, quantization=None):
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | {"quantization_config": quantization}))


def plain(folder):
    root = linears()
    save(folder, root.state_dict())
    return values_of(root)


def compressed_tensors(folder, preset):
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    root = linears()
    apply_quantization_config(root, QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=SKIPPED))
    for name, module in modules_of(root, skipped=SKIPPED).items():
        weights, (n, k) = module.quantization_scheme.weights, module.weight.shape
        rows, length = weights.block_structure or (n if weights.strategy == "tensor" else 1, weights.group_size or k)
        padded = torch.nn.functional.pad(module.weight, (0, 0, 0, -n % rows))
        blocks = padded.reshape(-1, rows, k // length, length)
        if hasattr(module, "weight_global_scale"):
            # llm-compressor gives q, k and v one.
            largest = module.weight.abs().max() if "experts" in name else torch.tensor(1.5)
            module.weight_global_scale.data.copy_(generate_gparam(-largest, largest))
        extremes = blocks.amin((1, 3)), blocks.amax((1, 3))
        scale, zero = calculate_qparams(*extremes, weights, getattr(module, "weight_global_scale", None))
        module.weight_scale.data.copy_(scale.reshape(module.weight_scale.shape))
        module.weight_zero_point.data.copy_(zero.reshape(module.weight_zero_point.shape))
        for key, value in {"input_scale": 0.05, "input_global_scale": 200, "input_zero_point": 0}.items():
            if hasattr(module, key):
                getattr(module, key).data.fill_(value)
    compressor = ModelCompressor.from_pretrained_model(root)
    compressor.compress_model(root)
    save(folder, root.state_dict())
    compressor.update_config(folder)
    compressor.decompress_model(root)
    return values_of(root)


def modelopt(folder, recipe):
    # ModelOpt decorates with it, and the newest torch has dropped it.
    vars(torch.jit).setdefault("script", lambda function: function)
    import modelopt.torch.quantization as quantization
    from modelopt.torch.export import export_hf_checkpoint

    torch.manual_seed(0)
    settings = {key: value for key, value in CONFIG.items() if key != "model_type"} | {"vocab_size": 128}
    model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**settings, architectures=["Qwen2ForCausalLM"]))
    model = model.bfloat16().eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.copy_(torch.randn_like(parameter) * (0.5 + torch.rand(1)) / 12)

    def calibrate(model):
        for module in modules_of(model).values():
            module(torch.linspace(-6, 6, module.in_features, dtype=torch.bfloat16)[None])

    quantization.quantize(model, getattr(quantization, recipe), calibrate)
    # Its own simulated rounding of FP4 needs a GPU, so these are the weights from before it.
    values = values_of(model)
    export_hf_checkpoint(model, export_dir=folder)
    return values


def int4_groups(root, length=32):
    """Rounds each weight to 4 bits in place, and gives its scales and zero points."""
    for name, module in modules_of(root, skipped=SKIPPED).items():
        blocks = module.weight.float().unflatten(1, (-1, length))
        scales = ((blocks.amax(2) - blocks.amin(2)) / 15).half().bfloat16().float()
        zeros = (-blocks.amin(2) / scales).round().clamp(1, 15)
        codes = (blocks / scales[..., None] + zeros[..., None]).round().clamp(0, 15)
        module.float().weight.copy_(((codes - zeros[..., None]) * scales[..., None]).flatten(1))
        yield name, module, scales, zeros.long()


def skip_top_module(package):
    """That of AutoAWQ or AutoGPTQ needs an older transformers, and their packing does not."""
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))


def awq(folder):
    skip_top_module("awq")
    from awq.modules.linear.gemm import WQLinear_GEMM

    root, packed = linears(), {}
    for name, module, scales, zeros in int4_groups(root):
        packed |= WQLinear_GEMM.from_linear(module, 4, 32, scales=scales.T, zeros=zeros.T).state_dict(prefix=name + ".")
    rest = {name + ".weight": modules_of(root)[name].weight for name in SKIPPED}
    fields = {"quant_method": "awq", "bits": 4, "group_size": 32, "zero_point": True, "version": "gemm"}
    save(folder, packed | rest, fields | {"modules_to_not_convert": ["mlp.gate"]})
    return values_of(root)


def gptq(folder):
    skip_top_module("auto_gptq")
    skip_top_module("auto_gptq.nn_modules")
    from auto_gptq.nn_modules.qlinear.qlinear_cuda_old import QuantLinear

    root, tensors = linears(), {}
    for name, module, scales, zeros in int4_groups(root):
        packed = QuantLinear(4, 32, module.in_features, module.out_features, module.bias is not None)
        packed.pack(module, scales, zeros.float(), None)
        tensors |= packed.state_dict(prefix=name + ".")
    tensors |= {name + ".weight": modules_of(root)[name].weight for name in SKIPPED}
    save(folder, tensors, {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False, "desc_act": False})
    return values_of(root)


def block_fp8(folder):
    """DeepSeek's layout, by its description."""
    root = linears()
    tensors, values = dict(root.state_dict()), values_of(root)
    for name, module in modules_of(root, skipped=SKIPPED).items():
        n, k = module.weight.shape
        scales = (0.5 + torch.rand(-(-n // 128), k // 128)) / 100
        each = scales.repeat_interleave(128, 0)[:n].repeat_interleave(128, 1)
        codes = (module.weight / each).to(torch.float8_e4m3fn)
        tensors |= {name + ".weight": codes, name + ".weight_scale_inv": scales}
        values[name + ".weight"] = codes.float() * each
    save(folder, tensors, {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]})
    return values


def fused_experts(folder, family, fields, *, mxfp4):
    """A model as transformers holds it. Returns the module of its experts, in f32."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **fields, experts_implementation="eager")
    model = transformers.AutoModel.from_config(config).requires_grad_(False)
    path, experts = next(each for each in model.named_modules(prefix="model") if each[0].endswith(".experts"))
    for parameter in experts.parameters():
        parameter.copy_((torch.randn_like(parameter) / 8).bfloat16())
    tensors = {name: tensor.bfloat16() for name, tensor in model.state_dict(prefix="model.").items()}
    for name in ("gate_up_proj", "down_proj") if mxfp4 else ():
        count, k, n = tensors.pop(f"{path}.{name}").shape
        blocks = torch.randint(256, (count, n, k // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 124, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {f"{path}.{name}_blocks": blocks, f"{path}.{name}_scales": scales}
        getattr(experts, name).copy_(convert_moe_packed_tensors(blocks, scales))
    save_file(tensors, folder / "model.safetensors")
    quantization = {"quantization_config": {"quant_method": "mxfp4"} if mxfp4 else None}
    (folder / "config.json").write_text(json.dumps(json.loads(config.to_json_string()) | quantization))
    return experts
