"""Cuts a rank's share out of a stored matrix, in the types and scale blocks of its kernel."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from warpsmith._errors import ArgumentError
from warpsmith._stored import StoredMatrix

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
# In a plan, a block of so many covers a whole side.
WHOLE_SIDE = 65536


class Span(NamedTuple):
    """`size` of a side's `whole` items, from `first` on. A padded share may reach past the end."""

    first: int
    size: int
    whole: int


def cut(stored: StoredMatrix, rows: Span, k: Span, block: Sequence[int], weights: Mapping[str, Any]) -> StoredMatrix:
    """`block` is the checkpoint's, and `weights` is the kernel's `b`. Codes of 8 bits or fewer come as bytes."""
    codes = _codes(stored, weights["type"])
    per_item = 2 if weights["type"] in ("e2m1", "u4") else 1
    _expect_shape(stored, "weights", codes, (rows.whole, k.whole // per_item))
    columns = codes[:, k.first // per_item : (k.first + k.size) // per_item]
    share = dataclasses.replace(stored, codes=_padded_rows(columns, rows))
    if stored.bias is not None:
        # The ranks that share k sum their results.
        share.bias = _padded_rows(stored.bias if k.first == 0 else torch.zeros_like(stored.bias), rows)
    if stored.scale is None:
        return share

    shape = [1 if size >= WHOLE_SIDE else -(-side.whole // size) for size, side in zip(block, (rows, k), strict=True)]
    _expect_shape(stored, "scales", stored.scale, shape)
    down, along = (_source_blocks(stored, *each) for each in zip((rows, k), block, weights["block"], strict=True))
    share.scale = _scales(stored, weights["scale"]).reshape(shape)[down][:, along]
    if stored.zero is not None:
        share.zero = stored.zero[down][:, along]
    return share


def _expect_shape(stored: StoredMatrix, what: str, tensor: torch.Tensor, shape: Sequence[int]) -> None:
    if [size for size in tensor.shape if size != 1] != [size for size in shape if size != 1]:
        raise ArgumentError(f"the {what} of {stored.name} are {list(tensor.shape)}, but by the plan {list(shape)}")


def _padded_rows(tensor: torch.Tensor, rows: Span) -> torch.Tensor:
    own = tensor[rows.first : rows.first + rows.size]
    return torch.cat([own, own.new_zeros(rows.size - len(own), *own.shape[1:])])


def _source_blocks(stored: StoredMatrix, span: Span, theirs: int, ours: int) -> torch.Tensor:
    """For each of the kernel's blocks, the checkpoint's that holds it."""
    firsts = torch.arange(span.first, span.first + span.size, ours)
    if theirs >= WHOLE_SIDE:
        return torch.zeros_like(firsts)
    lasts = (firsts + ours).clamp(max=span.first + span.size) - 1
    if (firsts // theirs != lasts // theirs).any():
        raise ArgumentError(f"a scale block of {stored.name} lies across two of the matrices that it stacks")
    return firsts.clamp(max=span.whole - 1) // theirs


def _codes(stored: StoredMatrix, wanted: str) -> Any:
    codes = stored.codes
    if wanted in TYPES and codes.dtype in TYPES.values():
        return codes.to(TYPES[wanted])
    packed = (torch.uint8, torch.int8, torch.int32, torch.float4_e2m1fn_x2)
    if wanted in TYPES or codes.dtype not in ((torch.float8_e4m3fn,) if wanted == "e4m3" else packed):
        raise ArgumentError(f"{stored.name} is {codes.dtype}, but by the plan it is {wanted}")
    return codes.view(torch.uint8)


def _scales(stored: StoredMatrix, wanted: str) -> Any:
    scale = stored.scale
    if wanted in TYPES and scale.is_floating_point():
        return scale.to(TYPES[wanted])
    if wanted == "ue8m0" and scale.dtype in TYPES.values():
        fraction, exponent = torch.frexp(scale.float())
        if (fraction != 0.5).any():
            raise ArgumentError(f"the scales of {stored.name} are not powers of two, but by the plan they are ue8m0")
        return (exponent + 126).to(torch.uint8)
    if scale.dtype not in (torch.uint8, torch.float8_e4m3fn if wanted == "ue4m3" else torch.float8_e8m0fnu):
        raise ArgumentError(f"the scales of {stored.name} are {scale.dtype}, but by the plan {wanted}")
    return scale.view(torch.uint8)
