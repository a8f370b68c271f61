"""DeepGEMM's products. A quantised `a` or `b` is a pair of data and scales, and the result is written to `d`.

`compiled_dims` and `disable_ue8m0_cast` steer DeepGEMM's run-time compiler and its rounding of scales. We do neither.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat._kernels import refuse
from warpsmith.compat.deep_gemm._launch import gemm
from warpsmith.compat.deep_gemm._settings import settings

__all__ = [
    "bf16_gemm_nt",
    "fp4_gemm_nt",
    "fp8_einsum",
    "fp8_fp4_gemm_nt",
    "fp8_gemm_nt",
    "fp8_m_grouped_gemm_nt_masked",
    "m_grouped_bf16_gemm_nt_contiguous",
    "m_grouped_bf16_gemm_nt_masked",
    "m_grouped_fp4_gemm_nt_contiguous",
    "m_grouped_fp4_gemm_nt_masked",
    "m_grouped_fp8_fp4_gemm_nt_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_masked",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
    "m_grouped_mxfp8_fp8_gemm_nt_contiguous",
    "m_grouped_mxfp8_fp8_gemm_nt_masked",
]

Operand = tuple[torch.Tensor, torch.Tensor | None]
#: The rows and the columns that share a scale. Without one, the scales' shape decides.
Recipe = Sequence[int] | None


def _multiply(
    layout: str,
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    further: torch.Tensor | None,
    expected_m: int | None,
    recipes: tuple[Recipe, Recipe, Recipe],
    epilogue: Any,
    alpha: float | None = None,
    clear: bool = False,
) -> None:
    """`recipes` is the joint one, of a's rows, b's rows and the columns, or else one for each operand."""
    refuse(epilogue=epilogue)
    joint, of_a, of_b = recipes
    if joint is not None:
        if of_a is not None or of_b is not None:
            raise ArgumentError("give either recipe, or recipe_a and recipe_b")
        of_a, of_b = (joint[0], joint[2]), (joint[1], joint[2])
    factor = 1.0 if alpha is None else alpha
    sm_limit, pdl, batch_invariant = settings.sm_limit, settings.pdl, settings.batch_invariant
    gemm(layout, *a, *b, d, further, expected_m, of_a, of_b, factor, clear, sm_limit, pdl, batch_invariant)


def _group_ids(ends: torch.Tensor, rows: int) -> torch.Tensor:
    """Each row's group in the prefix-sum layout, where a group starts at the first aligned row past the one before."""
    row = torch.arange(rows, dtype=ends.dtype, device=ends.device)
    group = torch.bucketize(row, ends, out_int32=True, right=True)
    # A row is padding if a group ends between it and the aligned row before it.
    return torch.where(group == group[row - row % settings.alignment], group, -1)


def fp8_fp4_gemm_nt(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    c: torch.Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    alpha: float | None = None,
    epilogue: None = None,
) -> None:
    """Adds `c`, which may be `d` itself. FP4 values come two to a byte."""
    _multiply("dense", a, b, d, c, None, (recipe, recipe_a, recipe_b), epilogue, alpha)


def m_grouped_fp8_fp4_gemm_nt_contiguous(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    grouped_layout: torch.Tensor,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    epilogue: None = None,
) -> None:
    """`grouped_layout` holds each row's group, or -1 for padding; with `use_psum_layout`, each group's end."""
    if use_psum_layout:
        if grouped_layout.shape != b[0].shape[:1]:
            raise ArgumentError(f"grouped_layout has shape {list(grouped_layout.shape)}, expected one end a group")
        grouped_layout = _group_ids(grouped_layout, d.shape[0])
    recipes = (recipe, recipe_a, recipe_b)
    _multiply(
        "contiguous", a, b, d, grouped_layout, expected_m_for_psum_layout, recipes, epilogue, clear=ensure_zero_padding
    )


def m_grouped_fp8_fp4_gemm_nt_masked(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    masked_m: torch.Tensor,
    expected_m: int,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    epilogue: None = None,
) -> None:
    """`masked_m` holds each group's number of rows."""
    _multiply("masked", a, b, d, masked_m, expected_m, (recipe, recipe_a, recipe_b), epilogue)


def _in_either_order(call: Callable[..., None]) -> Callable[..., None]:
    """Also takes the older order, with `compiled_dims` and `disable_ue8m0_cast` before `recipe_a` and `recipe_b`.

    Only `compiled_dims` is a string, which tells the two apart. The signature shows the older order.
    """
    signature = inspect.signature(call)
    names = list(signature.parameters)
    place = names.index("recipe_a")
    names[place : place + 4] = names[place + 2 : place + 4] + names[place : place + 2]

    @wraps(call)
    def either(*arguments: Any, **keywords: Any) -> None:
        if place < len(arguments) <= len(names) and isinstance(arguments[place], str):
            call(**dict(zip(names, arguments, strict=False)), **keywords)
        else:
            call(*arguments, **keywords)

    vars(either)["__signature__"] = signature.replace(parameters=[signature.parameters[name] for name in names])
    return either


fp4_gemm_nt = fp8_fp4_gemm_nt
m_grouped_fp4_gemm_nt_contiguous = m_grouped_fp8_fp4_gemm_nt_contiguous
m_grouped_fp4_gemm_nt_masked = m_grouped_fp8_fp4_gemm_nt_masked
fp8_gemm_nt = _in_either_order(fp8_fp4_gemm_nt)
m_grouped_fp8_gemm_nt_contiguous = _in_either_order(m_grouped_fp8_fp4_gemm_nt_contiguous)
m_grouped_fp8_gemm_nt_masked = fp8_m_grouped_gemm_nt_masked = _in_either_order(m_grouped_fp8_fp4_gemm_nt_masked)


def m_grouped_mxfp8_fp8_gemm_nt_contiguous(
    a: Operand,
    b: Operand,
    d: torch.Tensor,
    grouped_layout: torch.Tensor,
    compiled_dims: str = "nk",
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
) -> None:
    """The scales are ue8m0, as bytes or four to an int32. Padding rows are not written."""
    _multiply("contiguous", a, b, d, grouped_layout, None, (None, recipe_a, recipe_b), None)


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
    _multiply("masked", a, b, d, masked_m, expected_m, (None, recipe_a, recipe_b), None)


def bf16_gemm_nt(
    a: torch.Tensor,
    b: torch.Tensor,
    d: torch.Tensor,
    c: torch.Tensor | None = None,
    compiled_dims: str = "nk",
    alpha: float | None = None,
    epilogue: None = None,
) -> None:
    fp8_fp4_gemm_nt((a, None), (b, None), d, c, alpha=alpha, epilogue=epilogue)


def m_grouped_bf16_gemm_nt_contiguous(
    a: torch.Tensor,
    b: torch.Tensor,
    d: torch.Tensor,
    grouped_layout: torch.Tensor,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    epilogue: None = None,
) -> None:
    m_grouped_fp8_fp4_gemm_nt_contiguous(
        (a, None),
        (b, None),
        d,
        grouped_layout,
        use_psum_layout=use_psum_layout,
        ensure_zero_padding=ensure_zero_padding,
        expected_m_for_psum_layout=expected_m_for_psum_layout,
        epilogue=epilogue,
    )


def m_grouped_bf16_gemm_nt_masked(
    a: torch.Tensor,
    b: torch.Tensor,
    d: torch.Tensor,
    masked_m: torch.Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    epilogue: None = None,
) -> None:
    m_grouped_fp8_fp4_gemm_nt_masked((a, None), (b, None), d, masked_m, expected_m, epilogue=epilogue)


def fp8_einsum(
    expr: str,
    a: tuple[torch.Tensor, torch.Tensor],
    b: tuple[torch.Tensor, torch.Tensor],
    d: torch.Tensor,
    c: None = None,
    recipe: Sequence[int] = (1, 128, 128),
    epilogue: None = None,
    use_128x4_sfd_layout: bool = False,
) -> None:
    """A product for each head, as a masked one whose groups are all full."""
    if expr != "bhr,hdr->bhd" or not isinstance(d, torch.Tensor):
        raise ArgumentError(f'only "bhr,hdr->bhd" into an unquantised d is supported, and this is "{expr}"')
    refuse(c=c)
    tokens, heads, _ = d.shape
    counts = d.new_full((heads,), tokens, dtype=torch.int32)
    by_head = (a[0].transpose(0, 1), a[1].transpose(0, 1))
    m_grouped_fp8_fp4_gemm_nt_masked(by_head, b, d.transpose(0, 1), counts, tokens, recipe, epilogue=epilogue)
