"""Tensors for workloads."""

from __future__ import annotations

from typing import Any

from benchmarks.suite import Arguments
from tests.kernels.arrays import to_numpy

ALIGNMENT = 256


def random(*shape: int, dtype: str = "bfloat16") -> Any:
    import torch

    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")


def empty(*shape: int, dtype: str = "bfloat16") -> Any:
    import torch

    return torch.empty(shape, dtype=getattr(torch, dtype), device="cuda")


def cold_copies(touched_bytes: int = 0, **tensors: Any) -> list[Arguments]:
    """So many copies of some dense tensors that each has left the L2 cache before its next turn.

    `touched_bytes` is for a call that skips part of its tensors.
    """
    import torch

    cache = torch.cuda.get_device_properties(0).L2_cache_size
    count = max(2, 2 * cache // (touched_bytes or sum(tensor.nbytes for tensor in tensors.values())) + 1)
    stacks = []
    for tensor in tensors.values():
        stride = (tensor.nbytes + -tensor.nbytes % ALIGNMENT) // tensor.itemsize
        stack = tensor.new_empty_strided((count, *tensor.shape), (stride, *tensor.stride()))
        stacks.append(stack.copy_(tensor).unbind())
    return [dict(zip(tensors, copy, strict=True)) for copy in zip(*stacks, strict=True)]


def sample_rows(tensor: Any, count: int) -> Any:
    """At most `count` rows from the first to the last, as a NumPy array for an oracle."""
    import torch

    rows = torch.linspace(0, len(tensor) - 1, min(count, len(tensor))).round().long()
    return to_numpy(tensor[rows.to(tensor.device)])
