"""The one op behind DeepGEMM's products: it reads a `scaled_gemm`'s spec from the tensors, and launches it."""

from collections.abc import Sequence
from typing import Any

import torch

from warpsmith._arrays import spec_type
from warpsmith._errors import ArgumentError
from warpsmith._kernel import Kernel
from warpsmith._lookup import find
from warpsmith.compat._calls import is_launching, lookup, torch_op

# What each layout calls the one further tensor that it takes.
_FURTHER = {"dense": "c", "contiguous": "group_ids", "masked": "counts"}


def _block(name: str, rows: int, k: int, scale_type: Any, scale_shape: Sequence[int]) -> tuple[int, int]:
    """What the scales' shape says about the rows and the columns that share one."""
    per_word = 4 if scale_type is torch.int32 else 1
    fitting = [columns for columns in (128, 32) if scale_shape[-1] == -(-k // (columns * per_word))]
    if not fitting:
        raise ArgumentError(f"{name}'s scales have {scale_shape[-1]} columns, not K = {k} in blocks of 128 or 32")
    if len(fitting) == 2 and per_word == 4:
        raise ArgumentError(f"with K = {k}, {name}'s packed scales may be per 128 or per 32; give the recipe")
    return (1 if name == "a" or scale_shape[0] == rows else 128), fitting[0]


def _format(name: str, n: int, k: int, dtype: Any, *scales: Any) -> dict[str, Any]:
    element = {"type": "e2m1" if dtype is torch.uint8 else spec_type(dtype)}
    if not scales:
        return element
    scale_type, scale_shape, recipe = scales
    return element | {
        "block": recipe or _block(name, n, k, scale_type, scale_shape),
        "scale": "f32" if scale_type is torch.float32 else "ue8m0",
        "scale_layout": "packed_i32" if scale_type is torch.int32 else "strided",
    }


@lookup
def _kernel(
    device: torch.device,
    layout: str,
    b_shape: Sequence[int],
    out: Any,
    adds: bool,
    batch_invariant: bool,
    a: tuple[Any, ...],
    b: tuple[Any, ...],
) -> Kernel:
    if len(b_shape) != (2 if layout == "dense" else 3):
        raise ArgumentError(f"b has shape {list(b_shape)}, expected {'[N, K]' if layout == 'dense' else '[G, N, K]'}")
    *groups, n, k = b_shape
    k *= 2 if b[0] is torch.uint8 else 1
    return find(
        "scaled_gemm",
        device=device,
        n=n,
        k=k,
        groups=groups[0] if groups else None,
        layout=layout,
        out=spec_type(out),
        a=_format("a", n, k, *a),
        b=_format("b", n, k, *b),
        epilogue={"accumulate": True} if adds else None,
        batch_invariant=batch_invariant or None,
    )


def _along_k(name: str, data: torch.Tensor) -> torch.Tensor:
    """Our kernels read rows along k, so any other operand is copied. FP4 becomes bytes."""
    is_fp4 = data.dtype in (torch.uint8, torch.int8, torch.float4_e2m1fn_x2)
    if data.stride(-1) == 1:
        return data.view(torch.uint8) if is_fp4 else data
    if is_fp4:
        raise ArgumentError(f"{name} is FP4, so its bytes must be adjacent along k")
    return data.contiguous() if is_launching() else data.new_empty(data.shape)


@torch_op("out")
def gemm(
    layout: str,
    a: torch.Tensor,
    a_scale: torch.Tensor | None,
    b: torch.Tensor,
    b_scale: torch.Tensor | None,
    out: torch.Tensor,
    further: torch.Tensor | None,
    expected_m: int | None,
    recipe_a: Sequence[int] | None,
    recipe_b: Sequence[int] | None,
    alpha: float = 1.0,
    clear: bool = False,
    sm_limit: int = 0,
    pdl: bool = True,
    batch_invariant: bool = False,
) -> None:
    """With `clear`, the rows of no group become zeros."""
    a, b = _along_k("a", a), _along_k("b", b)
    # The number of tokens stays out of the key, which is remembered.
    of_a: tuple[Any, ...] = (a.dtype,)
    of_b: tuple[Any, ...] = (b.dtype,)
    extra: dict[str, Any] = {} if further is None else {_FURTHER[layout]: further}
    if a_scale is not None:
        of_a += (a_scale.dtype, a_scale.shape[-1:], tuple(recipe_a or ()))
        extra["a_scale"] = a_scale
    if b_scale is not None:
        of_b += (b_scale.dtype, b_scale.shape[-2:], tuple(recipe_b or ()))
        extra["b_scale"] = b_scale
    if layout != "dense":
        extra["expected_m"] = expected_m
    kernel = _kernel(a.device, layout, b.shape, out.dtype, "c" in extra, batch_invariant, of_a, of_b)
    if clear and is_launching():
        out.zero_()
    kernel(a=a, b=b, out=out, alpha=alpha, sm_limit=sm_limit, pdl=pdl, **extra)
