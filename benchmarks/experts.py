"""Random block-quantised experts, and quantising in torch."""

from __future__ import annotations

from typing import Any

BLOCK = 128
LARGEST = 448.0
FP8 = {
    "a": {"type": "e4m3", "block": [1, BLOCK], "scale": "f32"},
    "b": {"type": "e4m3", "block": [BLOCK, BLOCK], "scale": "f32"},
}


def quantize(x: Any, rows: int) -> tuple[Any, Any]:
    """To e4m3, with an f32 scale for each block of `rows` by 128 of the last two axes."""
    import torch

    blocks = x.float().unflatten(-1, (-1, BLOCK)).unflatten(-3, (-1, rows))
    peaks = blocks.abs().amax((-3, -1), keepdim=True)
    # On a GPU, torch multiplies by a number's reciprocal instead of dividing by it, which moves values that tie.
    scales = (peaks / torch.full_like(peaks, LARGEST)).clamp_min(2.0**-126)
    return (blocks * scales.reciprocal()).to(torch.float8_e4m3fn).view(x.shape), scales.squeeze((-3, -1))


def dequantize(codes: Any, scales: Any) -> Any:
    rows = codes.shape[-2] // scales.shape[-2]
    return codes.float() * scales.repeat_interleave(rows, -2).repeat_interleave(BLOCK, -1)


def requantize(x: Any) -> Any:
    """Activations as a GEMM sees them."""
    return dequantize(*quantize(x, 1))


def random_matrices(count: int, n: int, k: int, device: str = "cuda") -> tuple[Any, Any]:
    """They keep the size of what they multiply, and their blocks differ in size."""
    import torch

    codes = torch.empty(count, n, k, dtype=torch.float8_e4m3fn, device=device)
    for some in codes.split(8):
        some.copy_(torch.randn(some.shape, device=device).mul_(LARGEST / 4).clamp_(-LARGEST, LARGEST))
    sizes = torch.rand(count, n // BLOCK, k // BLOCK, device=device) + 0.5
    return codes, sizes * (4 / LARGEST / k**0.5)
