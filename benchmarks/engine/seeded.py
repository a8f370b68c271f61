"""Random weights that behave as trained ones do. With vLLM's own dummy weights every token picks the same experts."""

from __future__ import annotations

import math
import zlib
from typing import Any

import torch
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

_FP8_SIZE, _FP4_SIZE = 64, 2.9
#: What a layer adds is smaller than the residual, so that a token keeps its identity.
_OUTPUT_GAIN = 0.3


def _fill(name: str, tensor: torch.Tensor, parameters: dict[str, torch.Tensor]) -> None:
    generator = torch.Generator(tensor.device).manual_seed(zlib.crc32(name.encode()))

    def normal(size: float) -> torch.Tensor:
        return torch.randn(tensor.shape, generator=generator, device=tensor.device, dtype=torch.bfloat16) * size

    weight = parameters.get(name.partition("_scale")[0], tensor)
    k = weight.shape[-1] * (2 if weight.dtype == torch.uint8 else 1) if weight.ndim else 1
    size = (_OUTPUT_GAIN if any(part in name for part in ("o_proj", "down_proj", "w2_")) else 1) / math.sqrt(k)
    if weight is not tensor:
        tensor.fill_(127 + round(math.log2(size / _FP4_SIZE)) if tensor.dtype == torch.uint8 else size / _FP8_SIZE)
    elif tensor.dtype == torch.uint8:
        tensor.random_(256, generator=generator)
    elif tensor.dtype == torch.float8_e4m3fn:
        tensor.copy_(normal(_FP8_SIZE).clamp(-448, 448))
    elif "norm" in name or name.endswith("_scale"):
        tensor.fill_(1)
    else:
        tensor.copy_(normal(1 if "embed" in name else 0.02 if "bias" in name else size))


def _steady_routing(name: str, tensor: torch.Tensor, experts: int) -> None:
    """Each router reads, in an order of its own, channels that only the embedding writes.

    The experts are still drawn evenly. But rounding never changes the choice, so two engines' results can be compared.
    """
    generator = torch.Generator(tensor.device).manual_seed(zlib.crc32(name.encode()))
    orders = torch.rand(
        len(tensor) if "embed" in name else 1, experts, generator=generator, device=tensor.device, dtype=torch.float32
    ).argsort()
    if "embed" in name:
        tensor[:, :experts] = orders * (4 / experts) - 2
    elif name.endswith((".gate.weight", ".router.weight")):
        tensor.copy_(torch.eye(*tensor.shape, device=tensor.device)[orders[0]])
    elif name.endswith((".router.bias", "o_proj.bias", "w2_bias")):
        tensor[..., :experts] = 0
    elif name.endswith(("o_proj.weight", "w2_weight")):
        tensor.view(torch.uint8)[..., :experts, :] = 0


@register_model_loader("seeded")
class SeededLoader(DummyModelLoader):  # type: ignore[misc]
    def load_weights(self, model: torch.nn.Module, model_config: Any) -> None:
        parameters = {name: parameter.data for name, parameter in model.named_parameters()}
        for name, tensor in parameters.items():
            _fill(name, tensor, parameters)
            if (experts := model_config.get_num_experts()) and tensor.ndim:
                _steady_routing(name, tensor, experts)
