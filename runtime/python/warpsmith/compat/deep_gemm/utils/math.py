"""Rounding, and quantising in plain torch as models do it at load. For activations, the op `quantize` is one launch."""

import torch
from torch.nn.functional import pad

from warpsmith._errors import ArgumentError

__all__ = ["align", "ceil_div", "ceil_to_ue8m0", "per_block_cast_to_fp8", "per_token_cast_to_fp8"]

_MANTISSA_BITS = 23


def ceil_div(x: int, y: int) -> int:
    return (x + y - 1) // y


def align(x: int, y: int) -> int:
    return ceil_div(x, y) * y


def ceil_to_ue8m0(x: torch.Tensor) -> torch.Tensor:
    """The least normal power of two that is no smaller than |x|, in f32."""
    bits = x.float().abs().clamp(2.0**-126, 2.0**127).view(torch.int32)
    return (((bits - 1 >> _MANTISSA_BITS) + 1) << _MANTISSA_BITS).view(torch.float32)


def exponent_words(scales: torch.Tensor) -> torch.Tensor:
    """Four exponents of f32 powers of two to an int32, with zeros after the last."""
    exponents = (scales.view(torch.int32) >> _MANTISSA_BITS).to(torch.uint8)
    return pad(exponents, (0, -scales.shape[-1] % 4)).contiguous().view(torch.int32)


def _to_fp8(x: torch.Tensor, rows: int, columns: int, use_ue8m0: bool) -> tuple[torch.Tensor, torch.Tensor]:
    if x.ndim != 2:
        raise ArgumentError(f"x has shape {list(x.shape)}, expected a matrix")
    m, k = x.shape
    blocks = pad(x.float(), (0, -k % columns, 0, -m % rows)).unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    scales = blocks.abs().amax((1, 3)).clamp(min=1e-4) / torch.finfo(torch.float8_e4m3fn).max
    scales = ceil_to_ue8m0(scales) if use_ue8m0 else scales
    codes = (blocks * scales.reciprocal()[:, None, :, None]).flatten(2).flatten(0, 1)[:m, :k]
    return codes.contiguous().to(torch.float8_e4m3fn), scales


def per_token_cast_to_fp8(
    x: torch.Tensor, use_ue8m0: bool, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    if use_packed_ue8m0 and not use_ue8m0:
        raise ArgumentError("use_packed_ue8m0 needs use_ue8m0")
    codes, scales = _to_fp8(x, 1, gran_k, use_ue8m0)
    return codes, exponent_words(pad(scales, (0, -scales.shape[1] % 4), value=1)) if use_packed_ue8m0 else scales


def per_block_cast_to_fp8(x: torch.Tensor, use_ue8m0: bool, gran_k: int = 128) -> tuple[torch.Tensor, torch.Tensor]:
    return _to_fp8(x, gran_k, gran_k, use_ue8m0)
