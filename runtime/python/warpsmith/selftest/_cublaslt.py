"""The nearest that cuBLASLt, through torch, has to a GEMM's recipe."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpsmith.selftest._operands import BYTES, FLOATS, Operand, ceil_div, swizzled_offsets

#: A call that holds copies of its operands.
Call = Callable[[], Any]
Recipe = Callable[[Operand, Operand], Call]


def _scaled_mm(a: Any, b: Any, a_scale: Any, b_scale: Any) -> Call:
    # Not every torch can copy FP4.
    a, b = (each.view(torch.uint8).clone().view(each.dtype) for each in (a, b))
    return functools.partial(torch._scaled_mm, a, b.T, a_scale, b_scale, out_dtype=torch.bfloat16)


def _fp8(operand: Operand) -> Any:
    """e4m3 holds every FP4 and FP6 value."""
    return operand.codes if operand.form["type"] in BYTES else operand.elements.to(torch.float8_e4m3fn)


def _swizzled(operand: Operand, width: int, dtype: Any) -> Any:
    scales = operand.scales_for_each(width)
    rows, columns = scales.shape
    flat = scales.new_zeros(512 * ceil_div(rows, 128) * ceil_div(columns, 4))
    flat[swizzled_offsets(rows, columns)] = scales
    return flat.view(dtype)


def _fp4(a: Operand, b: Operand, width: int, scale_type: Any) -> Call:
    codes = [each.codes.contiguous().view(torch.float4_e2m1fn_x2) for each in (a, b)]
    return _scaled_mm(codes[0], codes[1], _swizzled(a, width, scale_type), _swizzled(b, width, scale_type))


def _mxfp8(a: Operand, b: Operand) -> Call:
    return _scaled_mm(_fp8(a), _fp8(b), *(_swizzled(each, 32, torch.float8_e8m0fnu) for each in (a, b)))


def _block_fp8(a: Operand, b: Operand) -> Call:
    """torch wants the scales of A M-major, and those of B in rows that are padded to a multiple of four."""
    b_scale = b.scales[::128]
    columns = b_scale.shape[1]
    padded = torch.nn.functional.pad(b_scale, (0, -columns % 4))
    return _scaled_mm(
        _fp8(a), _fp8(b), a.scales.new_empty(a.scales.shape[::-1]).T.copy_(a.scales), padded[:, :columns].T
    )


def _per_row_fp8(a: Operand, b: Operand) -> Call:
    return _scaled_mm(_fp8(a), _fp8(b), a.scales.view(-1, 1).clone(), b.scales.view(1, -1).clone())


def _unscaled_fp8(a: Operand, b: Operand) -> Call:
    return _scaled_mm(_fp8(a), _fp8(b), torch.ones(()), torch.ones(()))


def _dequantised(a: Operand, b: Operand) -> Call:
    dtype = FLOATS.get(a.form["type"], torch.bfloat16)
    return functools.partial(torch.mm, a.values().to(dtype), b.values().to(dtype).T)


def _recipes(a: dict[str, Any], b: dict[str, Any], k: int) -> Iterator[tuple[str, Recipe]]:
    """The nearest comes first."""
    scales, nibbles = {a.get("scale"), b.get("scale")}, a["type"] == b["type"] == "e2m1"
    if nibbles and scales == {"ue4m3"}:
        yield "NVFP4", functools.partial(_fp4, width=16, scale_type=torch.float8_e4m3fn)
    if nibbles and scales == {"ue8m0"}:
        yield "MXFP4", functools.partial(_fp4, width=32, scale_type=torch.float8_e8m0fnu)
    if scales == {"ue8m0"}:
        yield "MXFP8", _mxfp8
    if scales == {"f32"} and (a["block"], b["block"]) == ([1, 128], [128, 128]):
        yield "block FP8", _block_fp8
    if scales == {"f32"} and all(each["block"][0] == 1 and each["block"][1] >= k for each in (a, b)):
        yield "per-row FP8", _per_row_fp8
    if a["type"] not in FLOATS:
        yield "unscaled FP8", _unscaled_fp8
    yield "16-bit", _dequantised


def nearest_recipe(a: Operand, b: Operand) -> tuple[str, Recipe]:
    """The first that this torch and this GPU accept."""
    *scaled, last = _recipes(a.form, b.form, a.elements.shape[1])
    for name, recipe in scaled:
        try:
            recipe(a, b)()
        except (RuntimeError, ValueError, AttributeError):
            continue
        return name, recipe
    return last
