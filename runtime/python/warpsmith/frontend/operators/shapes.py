"""Operators that make tensors, or move their elements to places that are known beforehand."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.ir import is_static
from warpsmith.frontend.lookups import pick_along
from warpsmith.frontend.operators.registry import Call, aten, lowers, prims
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor, apply

lowers(aten.alias, aten.clone, aten.detach, aten.lift_fresh_copy)(lambda call, x, **_: x)
lowers(aten.copy)(lambda call, _, source, *__, **___: call.finish(source))
lowers(aten.expand)(lambda call, x, *_, **__: layout.expand(x, call.shape))
lowers(aten.permute)(lambda call, x, dims: layout.permute(x, dims))

#: The operators that keep the order of the elements.
RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default, aten.squeeze.dims)
lowers(*RESHAPES)(lambda call, x, *_: layout.view(x, call.shape))


def _filled(call: Call, number: Any) -> Tensor:
    # A Python float that a decomposition has wrapped is f64.
    is_wrapped = call.dtype == torch.float64 and not call.shape
    return layout.expand(call.cast(number, torch.float32 if is_wrapped else call.dtype), call.shape)


lowers(aten.full, aten.full_like, aten.fill)(lambda call, _, number, **__: _filled(call, number))
lowers(aten.scalar_tensor)(lambda call, number, **_: _filled(call, number))
lowers(aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted)(lambda call, *_, **__: _filled(call, 0))


@lowers(aten.arange.start_step)
def _arange(call: Call, start: Any, _: Any, step: Any = 1, **__: Any) -> Tensor:
    steps: Tensor = (
        layout.iota(call.builder, layout.factorise(call.builder, call.shape[0])).to(call.compute_type) * step
    )
    return (steps if start == 0 else steps + start).to(call.dtype)


lowers(prims.iota)(lambda call, length, start, step, **_: _arange(call, start, None, step))


@lowers(prims.broadcast_in_dim)
def _broadcast_in_dim(call: Call, x: Tensor, _: Any, dims: Sequence[int]) -> Tensor:
    shape = [x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(call.shape))]
    return layout.expand(layout.view(x, shape), call.shape)


def slice_start(size: Any, start: Any) -> Any:
    if not isinstance(start, int) or start >= 0:
        return start or 0
    return max(start + size, 0) if isinstance(size, int) else start + size


def _range_of(x: Tensor, dim: int, start: Any, length: Any, step: int = 1) -> Tensor:
    if length == 0:
        raise UnsupportedError("a tensor has no elements")
    if length == x.shape[dim]:
        return x
    if all(isinstance(each, int) for each in (x.shape[dim], start, length)):
        return layout.narrow(x, dim, start, length, step)
    steps = layout.iota(x.builder, layout.factorise(x.builder, length)) * step
    return pick_along(x, dim, steps if start == 0 else steps + start)


@lowers(aten.slice.Tensor)
def _slice(call: Call, x: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: int = 1) -> Tensor:
    return _range_of(x, dim % x.rank, slice_start(x.shape[dim], start), call.shape[dim], step)


@lowers(aten.select.int)
def _select(call: Call, x: Tensor, dim: int, index: Any) -> Tensor:
    dim %= x.rank
    return layout.squeeze(_range_of(x, dim, slice_start(x.shape[dim], index), 1), dim)


@lowers(aten.split_with_sizes)
def _split(call: Call, x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor | None]:
    ranges = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [_range_of(x, dim % x.rank, start, size) if size != 0 else None for start, size in ranges]


def _join(parts: Sequence[Tensor], dim: int) -> Tensor:
    sizes = [part.shape[dim] for part in parts]
    if is_static(sizes) or len(set(sizes)) == 1:
        return layout.concat(parts, dim)
    shape = [*parts[0].shape[:dim], sum(sizes), *parts[0].shape[dim + 1 :]]
    result = layout.expand(parts[0].constant(0), shape)
    for part, start in zip(parts, accumulate(sizes, initial=0), strict=False):
        result = _put_range(result, dim, start, part)
    return result


lowers(aten.cat.default)(
    lambda call, parts, dim=0: _join([part.to(call.dtype) for part in parts], dim % len(call.shape))
)


@lowers(aten.slice_scatter)
def _slice_scatter(
    call: Call, x: Tensor, part: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: int = 1
) -> Tensor:
    dim %= x.rank
    size, length, part = x.shape[dim], part.shape[dim], part.to(x.dtype)
    start = slice_start(size, start)
    if length == size:
        return part
    if all(isinstance(each, int) for each in (size, start, length)):
        if step == 1 or length == 1:
            return _replace_range(x, dim, start, part)
        if size == length * step:
            runs = layout.view(x, [*x.shape[:dim], length, step, *x.shape[dim + 1 :]])
            return layout.view(_replace_range(runs, dim + 1, start, layout.unsqueeze(part, dim + 1)), x.shape)
    return _put_range(x, dim, start, part, step)


def _put_range(x: Tensor, dim: int, start: Any, part: Tensor, step: int = 1) -> Tensor:
    """Each element of the result looks for its own in the part."""
    size, length = x.shape[dim], part.shape[dim]
    offset = layout.positions(x, dim) - start
    inside = offset.compare("ge", 0) & offset.compare("lt", length * step)
    if step > 1:
        index = apply("arith.divsi", offset, step)
        inside, offset = inside & (index * step).compare("eq", offset), index
    return (part if length == 1 else pick_along(part, dim, layout.view(offset, [size]))).where(inside, x)


def _replace_range(x: Tensor, dim: int, start: int, part: Tensor) -> Tensor:
    stop = start + part.shape[dim]
    before = [layout.narrow(x, dim, 0, start)] if start else []
    after = [layout.narrow(x, dim, stop, x.shape[dim] - stop)] if stop < x.shape[dim] else []
    return layout.concat([*before, part, *after], dim)


@lowers(aten.select_scatter)
def _select_scatter(call: Call, x: Tensor, part: Tensor, dim: int, index: Any) -> Tensor:
    return _slice_scatter(call, x, layout.unsqueeze(part, dim % x.rank), dim, index)


@lowers(aten.constant_pad_nd)
def pad(call: Call, x: Tensor, amounts: Sequence[int], number: float = 0) -> Tensor:
    for dim, before, after in zip(reversed(range(x.rank)), amounts[::2], amounts[1::2], strict=False):
        x = _range_of(x, dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
        first, last = (
            [layout.expand(x.constant(number), [*x.shape[:dim], size, *x.shape[dim + 1 :]])] if size > 0 else []
            for size in (before, after)
        )
        x = _join([*first, x, *last], dim)
    return x


@lowers(aten.repeat)
def _repeat(call: Call, x: Tensor, counts: Sequence[Any]) -> Tensor:
    sizes = layout.unsqueeze(x, 0, len(counts) - x.rank).shape
    spaced = layout.view(x, [each for size in sizes for each in (1, size)])
    return layout.view(
        layout.expand(spaced, [each for pair in zip(counts, sizes, strict=True) for each in pair]), call.shape
    )


@lowers(aten.flip)
def _flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        if x.shape[dim] == 2:
            x = layout.concat([layout.narrow(x, dim % x.rank, start, 1) for start in (1, 0)], dim % x.rank)
        else:
            forwards = layout.iota(call.builder, layout.factors_of(x)[dim])
            x = pick_along(x, dim % x.rank, forwards.constant(x.shape[dim] - 1) - forwards)
    return x


@lowers(aten.unfold)
def _unfold(call: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    dim %= x.rank
    taps = [layout.unsqueeze(_range_of(x, dim, start, call.shape[dim], step), x.rank) for start in range(size)]
    return layout.concat(taps, x.rank)


@lowers(aten.diagonal)
def _diagonal(call: Call, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    pair = [dim1 % x.rank, dim2 % x.rank]
    x = layout.permute(x, [*(dim for dim in range(x.rank) if dim not in pair), *pair])
    width = x.shape[-1]
    start = offset if offset >= 0 else -offset * width
    return _range_of(layout.flatten(x, x.rank - 2, x.rank), x.rank - 2, start, call.shape[-1], width + 1)


def literal(call: Call, numbers: Any) -> Tensor:
    """A small tensor whose elements are compiled in."""
    first, *others = numbers.flatten().tolist()
    index, result = layout.iota(call.builder, [math.prod(call.shape)] if others else []), call.cast(first, call.dtype)
    for place, number in enumerate(others, 1):
        result = result.constant(number).where(index.compare("eq", place), result)
    return layout.view(result, call.shape)
