"""How DeepGEMM's callers lay out scales and groups. Our kernels take any strides and packing; these are the fastest."""

from collections.abc import Sequence

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat.deep_gemm._settings import settings
from warpsmith.compat.deep_gemm.utils.math import align, ceil_div, exponent_words

__all__ = [
    "align",
    "ceil_div",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_packed_ue8m0_tensor",
    "get_mn_major_tma_aligned_tensor",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "get_tma_aligned_size",
    "set_mk_alignment_for_contiguous_layout",
    "transform_sf_into_required_layout",
]


def get_tma_aligned_size(x: int, element_size: int) -> int:
    return align(x, 16 // element_size)


def get_mk_alignment_for_contiguous_layout() -> int:
    return settings.alignment


get_m_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout


def set_mk_alignment_for_contiguous_layout(value: int) -> None:
    if value < 1:
        raise ArgumentError(f"the alignment is {value}, expected a positive number of rows")
    settings.alignment = value


def get_theoretical_mk_alignment_for_contiguous_layout(expected_m: int | None = None) -> int:
    """The closest packing that the tile scheduler shares evenly among the blocks, for groups of any size."""
    return 64


def get_mn_major_tma_aligned_tensor(scales: torch.Tensor) -> torch.Tensor:
    """The same values with the rows adjacent, and 16-byte aligned columns."""
    *groups, rows, columns = scales.shape
    padded = get_tma_aligned_size(rows, scales.element_size())
    if scales.stride()[-2:] == (1, padded):
        return scales
    return scales.new_empty((*groups, columns, padded)).mT[..., :rows, :].copy_(scales)


def get_mn_major_tma_aligned_packed_ue8m0_tensor(
    sf: torch.Tensor, psum_layout: torch.Tensor | None = None
) -> torch.Tensor:
    """The exponents of f32 scales that are powers of two, four to an int32. Padding rows are packed like any other."""
    if sf.dtype is not torch.float32:
        raise ArgumentError(f"the scales to pack have type {sf.dtype}, expected torch.float32")
    return get_mn_major_tma_aligned_tensor(exponent_words(sf))


def transform_sf_into_required_layout(
    sf: torch.Tensor,
    mn: int,
    k: int,
    recipe: Sequence[int],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: torch.Tensor | None = None,
) -> torch.Tensor:
    """Makes scales of single rows MN-major, as DeepGEMM does on Hopper. No scale is rounded or packed."""
    if len(recipe) == 3 and is_sfa is None:
        raise ArgumentError("a recipe of three numbers needs is_sfa, to say whose scales these are")
    rows, columns = recipe[1 if len(recipe) == 3 and not is_sfa else 0], recipe[-1]
    packed = sf.dtype is torch.int32
    groups = () if num_groups is None else (num_groups,)
    expected = (*groups, ceil_div(mn, rows), ceil_div(k, columns * (4 if packed else 1)))
    if sf.shape != expected:
        raise ArgumentError(f"sf has shape {list(sf.shape)}, expected {list(expected)} for blocks of {rows}x{columns}")
    return get_mn_major_tma_aligned_tensor(sf) if rows == 1 else sf
