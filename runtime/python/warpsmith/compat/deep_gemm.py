"""In place of DeepGEMM. `a` and `b` are pairs of e4m3 data and its scales, and the product is written to `d`."""

from collections.abc import Sequence
from typing import Any

import torch

from warpsmith._arrays import spec_type
from warpsmith._errors import ArgumentError
from warpsmith._kernel import Kernel
from warpsmith._lookup import find
from warpsmith.compat._calls import lookup, torch_op

__all__ = [
    "fp8_gemm_nt",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_tensor",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
    "m_grouped_mxfp8_fp8_gemm_nt_contiguous",
    "m_grouped_mxfp8_fp8_gemm_nt_masked",
    "set_num_sms",
]

Operand = tuple[torch.Tensor, torch.Tensor]
#: The rows and the columns that share a scale. Without one, the scales' shape decides.
Recipe = Sequence[int] | None

_sm_limit = 0


def set_num_sms(count: int) -> None:
    """Leaves the other multiprocessors to other streams. 0 is all."""
    global _sm_limit
    _sm_limit = count


def get_mk_alignment_for_contiguous_layout() -> int:
    return 128


def get_mn_major_tma_aligned_tensor(scales: torch.Tensor) -> torch.Tensor:
    """The same values with the rows adjacent, and 16-byte aligned columns. Our kernels take any strides."""
    *groups, rows, columns = scales.shape
    padded = rows + -rows % (16 // scales.element_size())
    if scales.stride()[-2:] == (1, padded):
        return scales
    return scales.new_empty((*groups, columns, padded)).mT[..., :rows, :].copy_(scales)


def _block(name: str, rows: int, k: int, scale_type: Any, scale_shape: Sequence[int]) -> tuple[int, int]:
    """What the scales' shape says about the rows and the columns that share one."""
    per_word = 4 if scale_type is torch.int32 else 1
    fitting = [columns for columns in (128, 32) if scale_shape[-1] == -(-k // (columns * per_word))]
    if not fitting:
        raise ArgumentError(f"{name}'s scales have {scale_shape[-1]} columns, not K = {k} in blocks of 128 or 32")
    if len(fitting) == 2 and per_word == 4:
        raise ArgumentError(f"with K = {k}, {name}'s packed scales may be per 128 or per 32; give the recipe")
    return (1 if name == "a" or scale_shape[0] == rows else 128), fitting[0]


def _operand(name: str, n: int, k: int, scale_type: Any, scale_shape: Sequence[int], recipe: Recipe) -> dict[str, Any]:
    return {
        "type": "e4m3",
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
    a: tuple[Any, ...],
    b: tuple[Any, ...],
) -> Kernel:
    if len(b_shape) != (2 if layout == "dense" else 3):
        raise ArgumentError(f"b has shape {list(b_shape)}, expected {'[N, K]' if layout == 'dense' else '[G, N, K]'}")
    *groups, n, k = b_shape
    return find(
        "scaled_gemm",
        device=device,
        n=n,
        k=k,
        groups=groups[0] if groups else None,
        layout=layout,
        out=spec_type(out),
        a=_operand("a", n, k, *a),
        b=_operand("b", n, k, *b),
        epilogue={"accumulate": True} if adds else None,
    )


# What each layout calls the one further tensor that it takes.
_FURTHER = {"dense": "c", "contiguous": "group_ids", "masked": "counts"}


@torch_op("out")
def _gemm(
    layout: str,
    a: torch.Tensor,
    a_scale: torch.Tensor,
    b: torch.Tensor,
    b_scale: torch.Tensor,
    out: torch.Tensor,
    further: torch.Tensor | None,
    expected_m: int,
    recipe_a: Sequence[int] | None,
    recipe_b: Sequence[int] | None,
) -> None:
    # The number of tokens stays out of the key, which is remembered.
    of_a = (a_scale.dtype, a_scale.shape[-1:], tuple(recipe_a or ()))
    of_b = (b_scale.dtype, b_scale.shape[-2:], tuple(recipe_b or ()))
    kernel = _kernel(a.device, layout, b.shape, out.dtype, layout == "dense" and further is not None, of_a, of_b)
    extra: dict[str, Any] = {} if further is None else {_FURTHER[layout]: further}
    if layout == "masked":
        extra["expected_m"] = expected_m
    kernel(a=a, a_scale=a_scale, b=b, b_scale=b_scale, out=out, alpha=1.0, sm_limit=_sm_limit, **extra)


def _split(recipe: Recipe) -> tuple[Recipe, Recipe]:
    """From the rows of a, the rows of b, and the columns that share a scale."""
    return (None, None) if recipe is None else ((recipe[0], recipe[2]), (recipe[1], recipe[2]))


# `compiled_dims` and `disable_ue8m0_cast` steer DeepGEMM's run-time compiler and its rounding of scales. We do neither.


def fp8_gemm_nt(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    c: torch.Tensor | None = None,
    recipe: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    """Adds `c`, which may be `d` itself."""
    _gemm("dense", *a, *b, d, c, 0, *_split(recipe))


def m_grouped_fp8_gemm_nt_contiguous(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    grouped_layout: torch.Tensor,
    recipe: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    """`grouped_layout` holds each row's group, or -1 for padding."""
    _gemm("contiguous", *a, *b, d, grouped_layout, 0, *_split(recipe))


def m_grouped_fp8_gemm_nt_masked(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    masked_m: torch.Tensor,
    expected_m: int,
    recipe: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    """`masked_m` holds each group's number of rows."""
    _gemm("masked", *a, *b, d, masked_m, expected_m, *_split(recipe))


def m_grouped_mxfp8_fp8_gemm_nt_contiguous(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    grouped_layout: torch.Tensor,
    compiled_dims: str = "nk",
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
) -> None:
    """The scales are ue8m0, as bytes or four to an int32."""
    _gemm("contiguous", *a, *b, d, grouped_layout, 0, recipe_a, recipe_b)


def m_grouped_mxfp8_fp8_gemm_nt_masked(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    masked_m: torch.Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
) -> None:
    _gemm("masked", *a, *b, d, masked_m, expected_m, recipe_a, recipe_b)
