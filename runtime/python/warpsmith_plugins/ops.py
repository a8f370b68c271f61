"""Functional torch ops, which `torch.compile` treats as opaque. Each names its kernel by a key of `store.kernels`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from warpsmith._arrays import empty_beside
from warpsmith._torch import define_op

from warpsmith_plugins.store import kernels

_VECTOR_BYTES = 16


def aligned(x: Tensor) -> Tensor:
    """TMA needs rows of whole 16-byte vectors."""
    offsets = (x.data_ptr(), *(stride * x.element_size() for stride in x.stride()[:-1]))
    fits = x.stride(-1) == 1 and not any(offset % _VECTOR_BYTES for offset in offsets)
    return x if fits else x.clone(memory_format=torch.contiguous_format)


def given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


@cache
def _quantized_outputs(kernel: str) -> dict[str, tuple[int, str]]:
    """The columns and the type of each. A kernel's key always stands for one spec."""
    outputs = (each for each in kernels[kernel].arguments if each.name in ("q", "q_scale"))
    return {each.name: (int(each.shape[1]), each.dtype) for each in outputs}


def _empty_quantized(x: Tensor, kernel: str) -> tuple[Tensor, Tensor]:
    """A static format has no scales. Those in f32 are MN-major, as the GEMM loads them fastest."""
    rows, outputs = x.shape[0], _quantized_outputs(kernel)
    columns, dtype = outputs["q"]
    q = empty_beside(x, (rows, columns), dtype)
    if "q_scale" not in outputs:
        return q, x.new_empty((0,), dtype=torch.float32)
    columns, dtype = outputs["q_scale"]
    if dtype != "f32":
        return q, empty_beside(x, (rows, columns), dtype)
    return q, x.new_empty_strided((rows, columns), (1, (rows + 3) // 4 * 4), dtype=torch.float32)


def _quantizing(q: Tensor, scale: Tensor, input_scale: Tensor | None) -> dict[str, Tensor]:
    if scale.ndim == 1:
        return {"q": q, "input_scale": input_scale}
    return given(q=q, q_scale=scale, global_scale=input_scale)


def _quantize(x: Tensor, input_scale: Tensor | None, kernel: str) -> tuple[Tensor, Tensor]:
    q, scale = _empty_quantized(x, kernel)
    kernels[kernel](x=x, **_quantizing(q, scale, input_scale))
    return q, scale


quantize = define_op(
    "quantize",
    "(Tensor x, Tensor? input_scale, str kernel) -> (Tensor, Tensor)",
    _quantize,
    lambda x, _, kernel: _empty_quantized(x, kernel),
)


def _empty_product(a: Tensor, *rest: Any) -> Tensor:
    spec: Any = kernels[rest[-1]].spec
    return empty_beside(a, (a.shape[0], spec["n"] // (2 if "gate" in spec["epilogue"] else 1)), spec["out"])


def _gemm(a: Tensor, *rest: Any) -> Tensor:
    a_scale, b, b_scale, b_zero, group_alpha, bias, kernel = rest
    out = _empty_product(a, kernel)
    optional = given(a_scale=a_scale, b_scale=b_scale, b_zero=b_zero, group_alpha=group_alpha, bias=bias)
    kernels[kernel](a=aligned(a), b=b, out=out, **optional)
    return out


gemm = define_op(
    "gemm",
    "(Tensor a, Tensor? a_scale, Tensor b, Tensor? b_scale, Tensor? b_zero, Tensor? group_alpha, Tensor? bias,"
    " str kernel) -> Tensor",
    _gemm,
    _empty_product,
)


def empty_norm(x: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(x.shape)


def _add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, kernel: str) -> tuple[Tensor, Tensor]:
    out, residual_out = empty_norm(x)
    kernels[kernel](x=x, residual=residual, weight=weight, eps=eps, out=out, residual_out=residual_out)
    return out, residual_out


#: Gives the normalised rows and the new residual.
add_rmsnorm = define_op(
    "add_rmsnorm",
    "(Tensor x, Tensor residual, Tensor weight, float eps, str kernel) -> (Tensor, Tensor)",
    _add_rmsnorm,
    empty_norm,
)


def _empty_quantized_norm(x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return *_empty_quantized(x, rest[-1]), x.new_empty(x.shape)


def _add_rmsnorm_quantize(x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    residual, weight, eps, input_scale, kernel = rest
    q, scale, residual_out = _empty_quantized_norm(x, kernel)
    quantizing = _quantizing(q, scale, input_scale)
    kernels[kernel](x=x, residual=residual, weight=weight, eps=eps, residual_out=residual_out, **quantizing)
    return q, scale, residual_out


#: Gives what `quantize` would of the normalised rows, and the new residual.
add_rmsnorm_quantize = define_op(
    "add_rmsnorm_quantize",
    "(Tensor x, Tensor residual, Tensor weight, float eps, Tensor? input_scale, str kernel)"
    " -> (Tensor, Tensor, Tensor)",
    _add_rmsnorm_quantize,
    _empty_quantized_norm,
)
