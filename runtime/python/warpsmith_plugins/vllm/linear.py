"""vLLM's linear layers, the routers' among them."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.linear import LinearMethodBase, UnquantizedLinearMethod

from warpsmith_plugins.linear import Linear
from warpsmith_plugins.matrix import Matrix
from warpsmith_plugins.readers import Parameters, Reader
from warpsmith_plugins.store import Store, UnservedError
from warpsmith_plugins.vllm.formats import reader_for


def _read(layer: Any, reader: Reader) -> Matrix:
    return reader(Parameters(layer, getattr(layer, "logical_widths", ())))


class WarpsmithLinearMethod(LinearMethodBase):  # type: ignore[misc]
    def __init__(self, linear: Linear, reader: Reader) -> None:
        self.linear, self._reader, self._is_first_load = linear, reader, True

    def create_weights(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("the layer has its weights already")

    def process_weights_after_loading(self, layer: Any) -> None:
        """vLLM calls it again when it has loaded new weights in the checkpoint's layout."""
        if not self._is_first_load:
            matrix = _read(layer, self._reader)
            self.linear.refill(matrix)
            matrix.move_into(layer)
        self._is_first_load = False
        if layer.bias is not None and not layer.skip_bias_add:
            layer.bias.data = layer.bias.data.to(self.linear.out)

    def apply(self, layer: Any, x: Any, bias: torch.Tensor | None = None) -> torch.Tensor:
        if isinstance(x, torch.Tensor):
            return self.linear(x, bias)
        # Some models quantise in the op before, as the kernel that vLLM had chosen would have.
        rows, quantizer = x.flatten(), self.linear.quantizer
        if quantizer.format.get("scale") != "f32" or rows.scale.dtype != torch.float32:
            raise ValueError(f"{layer.prefix} is given activations in a layout of vLLM's; list it in WARPSMITH_SKIP")
        return self.linear.multiply(rows.data, rows.scale, bias).unflatten(0, x.orig_shape[:-1])


class WarpsmithUnquantizedMethod(WarpsmithLinearMethod, UnquantizedLinearMethod):  # type: ignore[misc]
    """Models ask for this class before they read `weight`, which is as they expect it."""


def build(layer: Any, name: str, gives_logits: bool, store: Store) -> Linear:
    is_quantized = not isinstance(layer.quant_method, UnquantizedLinearMethod)
    if getattr(layer, "is_bmm", False) or (is_quantized and name.endswith(".kv_b_proj")):
        raise UnservedError("attention reads its weights itself")
    out = torch.float32 if gives_logits else getattr(layer, "out_dtype", None)
    matrix = _read(layer, reader_for(layer))
    chosen = getattr(getattr(layer, "scheme", layer.quant_method), "kernel", None)
    if matrix.format.get("block") == [1, 32] and matrix.quantizes_input and "FlashInfer" in type(chosen).__name__:
        raise UnservedError("models pass its scales, as FlashInfer has swizzled them, to fused kernels")
    dtype = layer.params_dtype if is_quantized else matrix.codes.dtype
    return Linear(store, matrix, dtype, has_bias=layer.bias is not None and not layer.skip_bias_add, out=out)


def install(layer: Any, linear: Linear) -> None:
    reader = reader_for(layer)
    linear.matrices[0].move_into(layer)
    layer.quant_method = (
        WarpsmithLinearMethod if "block" in linear.matrices[0].format else WarpsmithUnquantizedMethod
    )(linear, reader)
    # The op before should leave the quantising to us.
    vars(layer).pop("_input_quant_key", None)
    if isinstance(layer, GateLinear):
        # Each of these is a GEMM of its own that goes around `quant_method`.
        for shortcut in [name for name in vars(layer) if name.startswith("allow_") and name.endswith("_gemm")]:
            setattr(layer, shortcut, False)
