"""Reads a `Matrix` from a layer that holds a checkpoint's tensors. vLLM and SGLang give them the same names.

No reader changes the layer, and none requantises.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import warpsmith
from warpsmith._arrays import spec_type
from warpsmith._int4 import zero_points_of_compressed_tensors
from warpsmith._share import WHOLE_SIDE

from warpsmith_plugins.matrix import Format, Matrix, scaled
from warpsmith_plugins.store import UnservedError


class Parameters:
    """Those of a linear, or with the prefix "w13_" or "w2_" those of one product of a layer of experts.

    `widths` are the rows of the checkpoint's matrices that are stacked in it, such as q, k and v.
    """

    def __init__(self, layer: torch.nn.Module, widths: Sequence[int], prefix: str = "") -> None:
        self.layer, self.widths, self._prefix = layer, list(widths), prefix
        self._read: dict[str, str] = {}

    def find(self, *names: str, into: str | None = None) -> Any:
        for name in names:
            if isinstance(tensor := getattr(self.layer, self._prefix + name, None), torch.Tensor):
                if into:
                    self._read[into] = self._prefix + name
                return tensor.data
        return None

    def need(self, *names: str, into: str | None = None) -> torch.Tensor:
        if (tensor := self.find(*names, into=into)) is None:
            raise UnservedError(f"it has no {self._prefix}{names[0]}")
        return tensor

    def matrix(self, format_: Format, codes: torch.Tensor, scale: torch.Tensor | None = None, **others: Any) -> Matrix:
        if codes.ndim != (3 if self._prefix else 2):
            raise UnservedError(f"its weight has the shape {list(codes.shape)}")
        # A linear's bias comes with each call, since only one rank adds it.
        bias = self.find("bias", "weight_bias", into="bias") if self._prefix else None
        return Matrix(format_, codes, scale, bias=bias, replaces=self._read, **others)


Reader = Callable[[Parameters], Matrix]


def four_bits(bits: int, reader: Reader) -> Reader:
    if bits != 4:
        raise UnservedError(f"its weights are {bits}-bit integers")
    return reader


def _largest(scales: torch.Tensor | None) -> torch.Tensor | None:
    return None if scales is None else scales.float().max().reshape(1)


def _differs(left: torch.Tensor, right: torch.Tensor | int) -> bool:
    return not left.is_meta and bool((left != right).any())


def unquantized(held: Parameters) -> Matrix:
    weight = held.need("weight", into="codes")
    if weight.dtype not in (torch.bfloat16, torch.float16):
        raise UnservedError(f"its weights are {spec_type(weight.dtype)}")
    return held.matrix({"type": spec_type(weight.dtype)}, weight)


def fp8(held: Parameters, *, block: Sequence[int] | None = None, quantizes_input: bool = True) -> Matrix:
    """Scales for each block, channel or matrix of the stack. The last become scales for each channel."""
    codes = held.need("weight", into="codes")
    scale = held.need("weight_scale_inv", "weight_scale", into="scale" if block else None)
    *experts, n, _ = codes.shape
    if block:
        # ModelOpt stores them as [rows, 1, columns, 1].
        scale = scale.reshape(*experts, scale.shape[len(experts)], -1)
    else:
        scale = scale.float().reshape(*experts, -1, 1)
        if scale.shape[-2] != n:
            parts = zip(scale.split(1, -2), held.widths if scale.shape[-2] > 1 else [n], strict=True)
            scale = torch.cat([part.expand(*experts, rows, 1) for part, rows in parts], -2)
    rows, k = block or (1, WHOLE_SIDE)
    format_ = scaled(spec_type(codes.dtype), rows, k, "f32" if scale.dtype == torch.float32 else "ue8m0")
    input_scale = None if block else _largest(held.find("input_scale"))
    return held.matrix(format_, codes, scale, input_scale=input_scale, quantizes_input=quantizes_input)


def mxfp8(held: Parameters) -> Matrix:
    codes, scale = held.need("weight", into="codes"), held.need("weight_scale", "weight_scale_inv", into="scale")
    return held.matrix(scaled("e4m3", 1, 32, "ue8m0"), codes, scale, quantizes_input=True)


def mxfp4(held: Parameters) -> Matrix:
    """Some servers hold the ue8m0 scales of DeepSeek-V4's experts as f32."""
    codes = held.need("weight_packed", "weight", into="codes").view(torch.uint8)
    scale = held.need("weight_scale", "weight_scale_inv", into="scale")
    return held.matrix(scaled("e2m1", 1, 32, "f32" if scale.dtype == torch.float32 else "ue8m0"), codes, scale)


def nvfp4(held: Parameters, *, quantizes_input: bool = True) -> Matrix:
    """ModelOpt's global scales multiply, and those of compressed-tensors divide."""
    codes = held.need("weight_packed", "weight", into="codes")
    factors, input_scales = held.find("weight_scale_2"), held.find("input_scale")
    if factors is None:
        factors, divisors = 1 / held.need("weight_global_scale"), held.find("input_global_scale")
        input_scales = None if divisors is None else 1 / divisors
    if codes.ndim == 3:
        factors = factors.reshape(len(codes), -1)
    elif _differs(factors, factors[:1]):
        raise UnservedError("its stacked matrices have different global scales")
    return held.matrix(
        scaled("e2m1", 1, 16, "ue4m3"),
        codes,
        held.need("weight_scale", into="scale"),
        global_scale=factors if codes.ndim == 3 else factors[:1],
        input_scale=_largest(input_scales) if quantizes_input else None,
        quantizes_input=quantizes_input and input_scales is not None,
    )


def int4_matrix(held: Parameters, codes: torch.Tensor, scale: torch.Tensor, zero: torch.Tensor | None) -> Matrix:
    blocks = scale.shape[-1]
    format_ = scaled("u4", 1, WHOLE_SIDE if blocks == 1 else 2 * codes.shape[-1] // blocks, spec_type(scale.dtype))
    return held.matrix(format_ if zero is None else {**format_, "zero_point": True}, codes, scale, zero=zero)


def _check_order(held: Parameters, name: str) -> None:
    groups = held.find(name)
    if groups is not None and groups.numel() and _differs(groups, groups.sort().values):
        raise UnservedError("its scale groups are not runs of k (activation order)")


def int4(held: Parameters) -> Matrix:
    """The packed words of compressed-tensors, which are our bytes."""
    _check_order(held, "weight_g_idx")
    codes = held.need("weight_packed", into="codes").view(torch.uint8)
    words = held.find("weight_zero_point", into="zero")
    zero = None if words is None else zero_points_of_compressed_tensors(words, codes.shape[-2])
    return int4_matrix(held, codes, held.need("weight_scale", into="scale"), zero)


def _transposed(held: Parameters) -> tuple[torch.Tensor, ...]:
    return held.need("qweight", into="codes"), held.need("qzeros", into="zero"), held.need("scales", into="scale")


def awq(held: Parameters) -> Matrix:
    return int4_matrix(held, *warpsmith.from_awq(*_transposed(held)))


def symmetric_gptq(held: Parameters) -> Matrix:
    _check_order(held, "g_idx")
    codes, scale, _ = warpsmith.from_gptq(*_transposed(held))
    return int4_matrix(held, codes, scale, None)
