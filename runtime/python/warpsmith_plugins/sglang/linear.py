"""SGLang's linear layers, and the routers that are not among them."""

from typing import Any

import torch
from sglang.srt.layers.linear import RowParallelLinear
from sglang.srt.layers.quantization.mxfp8_input import accepts_mxfp8_swizzled_input
from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod
from sglang.srt.runtime_context import get_parallel

from warpsmith_plugins import readers
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.readers import Parameters
from warpsmith_plugins.sglang.formats import reader_for
from warpsmith_plugins.sglang.method import StandIn
from warpsmith_plugins.store import Store, UnservedError

#: Models set these on a layer that they have tied to a kernel of SGLang's.
_TIES = {
    "keep_plain_weight_layout": "attention reads its weights itself",
    "use_decode_attn_tp": "its weights are sliced again for each decode step",
    "deepgemm_mxfp8_input": "the op before it quantises for DeepGEMM",
    "_accepts_prequantized_fp4": "the op before it quantises for FlashInfer",
    "_interleave_for_swiglu_fusion": "SGLang fuses it with its activation",
}


class Method(StandIn):
    def __init__(self, layer: Any, linear: Linear) -> None:
        super().__init__(layer)
        self.linear, self._layer = linear, layer
        self._take_over(layer, linear.matrices)

    def process_weights_after_loading(self, layer: Any) -> None:
        """Context parallelism gathers a layer's shards into another module, and gives it the same method."""
        if layer is self._layer:
            super().process_weights_after_loading(layer)
        else:
            self._stock.process_weights_after_loading(layer)

    def apply(self, layer: Any, x: Any, bias: torch.Tensor | None = None) -> torch.Tensor:
        if layer is not self._layer:
            return self._stock.apply(layer, x, bias)
        if isinstance(x, torch.Tensor):
            return self.linear(x, bias)
        # The op before has quantised the rows, as SGLang's FP8 kernel would have.
        rows, scale, *_ = x
        quantizer = self.linear.quantizer
        if (rows.dtype, scale.dtype, quantizer.format.get("scale")) != (torch.float8_e4m3fn, torch.float32, "f32"):
            raise ValueError(f"{layer.prefix} is given activations in a layout of SGLang's; list it in WARPSMITH_SKIP")
        flat = rows.flatten(0, -2)
        scale = None if quantizer.is_static else scale.flatten(0, -2)[: len(flat)]
        return self.linear.multiply(flat, scale, bias).unflatten(0, rows.shape[:-1])

    def apply_into(self, layer: Any, x: Any, output: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        return output.copy_(self.apply(layer, x, bias))


class UnquantizedMethod(Method, UnquantizedLinearMethod):  # type: ignore[misc]
    """Models ask for this class before they read `weight`, which is as they expect it."""

    def apply_with_addend(
        self, layer: Any, x: torch.Tensor, addend: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self.apply(layer, x, bias).add_(addend)


def build(layer: Any, store: Store) -> Linear:
    for attribute, reason in _TIES.items():
        if getattr(layer, attribute, False):
            raise UnservedError(reason)
    if accepts_mxfp8_swizzled_input(layer):
        raise UnservedError("the op before it may swizzle its scales for FlashInfer")
    matrix = reader_for(layer)(Parameters(layer, getattr(layer, "logical_widths", ())))
    dtype = layer.params_dtype
    if "block" not in matrix.format:
        # Models join neighbouring layers later, and point each `weight.data` at its part. The parameter follows that.
        matrix.codes, dtype = layer.weight, layer.weight.dtype
    # A layer whose ranks add up their products does not always give its bias.
    is_summed = isinstance(layer, RowParallelLinear) and get_parallel().tp_size > 1
    has_bias = getattr(layer, "bias", None) is not None and not (layer.skip_bias_add or is_summed)
    return Linear(store, matrix, dtype, has_bias=has_bias)


def install(layer: Any, linear: Linear) -> None:
    (Method if "block" in linear.matrices[0].format else UnquantizedMethod)(layer, linear)
    if getattr(layer, "_use_tinygemm", False):
        # gpt-oss's router has a GEMM of its own, which goes around `quant_method`.
        layer._use_tinygemm = False


def is_gate(module: torch.nn.Module) -> bool:
    weight = getattr(module, "weight", None)
    return type(module).__name__.endswith(("Gate", "Router")) and isinstance(weight, torch.Tensor) and weight.ndim == 2


def build_gate(gate: Any, store: Store) -> Linear:
    """DeepSeek's router, which several families share. Its logits are f32."""
    if (type(gate).__module__, type(gate).__name__) != ("sglang.srt.models.deepseek_v2", "MoEGate"):
        raise UnservedError(f"{type(gate).__name__} multiplies it itself")
    matrix = readers.unquantized(Parameters(gate, ()))
    return Linear(store, matrix, matrix.codes.dtype, out=torch.float32)


def install_gate(gate: Any, linear: Linear) -> None:
    gate.forward = lambda hidden_states, *_, **__: linear(hidden_states)
