"""Views, slices and concatenation of tensors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sympy
import torch

from warpsmith.frontend.ir import Builder, Extent, Size, Value, expression_of, is_static, row_rank, spell
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Axis, Tensor, constant

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
#: For each dimension that torch sees, the extents of its axes.
Factors = Sequence[Sequence[Extent]]


def plain(size: Any) -> Any:
    """A number or a SymPy expression, from those or from torch's symbolic numbers."""
    size = size.node.expr if isinstance(size, SYMBOLIC) else size
    return int(size) if isinstance(size, sympy.Integer) else size


def factors_of(x: Tensor) -> list[list[Extent]]:
    return [[axis.extent for axis in dimension] for dimension in x.dimensions]


def named_size(builder: Builder, size: Any) -> Size:
    """A port can have the size `a * T + b`."""
    symbol = min(size.free_symbols, key=str)
    times, plus = size.coeff(symbol), size.subs(symbol, 0)
    if symbol not in builder.symbol_names or not (
        times.is_Integer and plus.is_Integer and size == times * symbol + plus and min(times, plus) >= 0
    ):
        raise UnsupportedError(
            f"the size {spell(size, builder.symbol_names)} is not like T, 8 * T or T + 1, for an argument's size T"
        )
    return Size(builder.symbol_names[symbol] + f"*{times}" * (times != 1) + f"+{plus}" * (plus != 0), size)


def factorise(builder: Builder, size: Any) -> list[Extent]:
    """The axes of a dimension that comes from no other tensor."""
    if size == 0:
        raise UnsupportedError("a tensor has no elements")
    extents: list[Extent] = []
    rest = sympy.sympify(size)
    for known in builder.sizes.values():
        while rest.free_symbols and (quotient := sympy.cancel(rest / known.expression)).is_polynomial():
            extents, rest = [*extents, known], quotient
    return extents if rest == 1 else [*extents, int(rest) if rest.is_Integer else named_size(builder, rest)]


def wrap(builder: Builder, value: Value, dtype: Any, factors: Factors) -> Tensor:
    """The tensor that has the elements of `value`, in their order, along these axes."""
    factors = [[extent for extent in each if extent != 1] for each in factors]
    value, dims = _regrouped(builder, value, [extent for each in factors for extent in each])
    return Tensor(builder, value, dtype, tuple(tuple(Axis(extent, next(dims)) for extent in each) for each in factors))


def _regrouped(builder: Builder, value: Value, shape: Sequence[Extent]) -> tuple[Value, Iterator[int]]:
    """A value with the dimensions of `shape`, and where each is. Only static dimensions are regrouped."""
    if value.shape[: row_rank(value.shape)] == tuple(shape[: row_rank(shape)]):
        return builder.reshape(value, shape), iter(range(len(shape)))

    def dynamic_first(extents: Sequence[Extent]) -> list[int]:
        return sorted(range(len(extents)), key=lambda dim: isinstance(extents[dim], int))

    order = dynamic_first(shape)
    value = builder.reshape(builder.transpose(value, dynamic_first(value.shape)), [shape[dim] for dim in order])
    return value, map(order.index, range(len(shape)))


def dense_as(x: Tensor, shape: Sequence[Extent]) -> Value:
    """The elements of `x` in their order, in a shape that differs from its axes only by dimensions of 1."""
    kept = row_rank(shape)
    axes = iter(x.axes)
    prefix = [Axis(1, None) if extent == 1 else next(axes) for extent in shape[:kept]]
    return x.builder.reshape(x.arranged([*prefix, *axes]), shape)


def _refactored(extents: Sequence[Extent], shape: Sequence[Any]) -> list[list[Extent]]:
    """Deals axes out to the dimensions of a view. Static neighbours are split and merged at will."""
    dynamic = [extent for extent in extents if isinstance(extent, Size)]
    runs = [1]
    for extent in extents:
        runs = [*runs, 1] if isinstance(extent, Size) else [*runs[:-1], runs[-1] * extent]
    factors: list[list[Extent]] = []
    for size in shape:
        factors.append([])
        while not isinstance(size, int) and dynamic and (size.free_symbols & dynamic[0].expression.free_symbols):
            before, extent = runs.pop(0), dynamic.pop(0)
            factors[-1] += [before, extent]
            size = plain(sympy.cancel(size / (before * extent.expression)))
        if not isinstance(size, int) or size == 0 or runs[0] % size:
            raise UnsupportedError("it splits a dynamic dimension, which a view can only keep whole")
        runs[0] //= size
        factors[-1] = [extent for extent in (*factors[-1], size) if extent != 1]
    return factors


def view(x: Tensor, shape: Sequence[Any]) -> Tensor:
    factors = _refactored([axis.extent for axis in x.axes], [plain(size) for size in shape])
    if [extent for each in factors for extent in each] == [axis.extent for axis in x.axes]:
        axes = iter(x.axes)
        return replace(x, dimensions=tuple(tuple(next(axes) for _ in each) for each in factors))
    if not x.value.shape:
        return repeated(x, factors)
    return wrap(x.builder, x.dense(), x.dtype, factors)


def flatten(x: Tensor, start: int, stop: int) -> Tensor:
    """Makes one dimension of those from `start` up to `stop`, which may be none."""
    return view(x, [*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]])


def unsqueeze(x: Tensor, dim: int, count: int = 1) -> Tensor:
    return replace(x, dimensions=x.dimensions[:dim] + ((),) * count + x.dimensions[dim:])


def squeeze(x: Tensor, dim: int) -> Tensor:
    return replace(x, dimensions=x.dimensions[:dim] + x.dimensions[dim + 1 :])


def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return replace(x, dimensions=tuple(x.dimensions[dim] for dim in dims))


def move(x: Tensor, source: int, destination: int) -> Tensor:
    dims = list(range(x.rank))
    dims.insert(destination % x.rank, dims.pop(source))
    return permute(x, dims)


def expand(x: Tensor, shape: Sequence[Any]) -> Tensor:
    x = unsqueeze(x, 0, len(shape) - x.rank)
    dimensions = [
        own or tuple(Axis(extent, None) for extent in factorise(x.builder, plain(size)))
        for own, size in zip(x.dimensions, shape, strict=True)
    ]
    return replace(x, dimensions=tuple(dimensions))


def broadcast_together(tensors: Sequence[Tensor]) -> list[Tensor]:
    rank = max(each.rank for each in tensors)
    padded = [unsqueeze(each, 0, rank - each.rank) for each in tensors]
    longest = [max(choices, key=len) for choices in zip(*(each.dimensions for each in padded), strict=True)]
    repeated = [tuple(Axis(axis.extent, None) for axis in dimension) for dimension in longest]
    return [
        replace(each, dimensions=tuple(own or other for own, other in zip(each.dimensions, repeated, strict=True)))
        for each in padded
    ]


def iota(builder: Builder, factors: Sequence[Extent]) -> Tensor:
    """0, 1, 2 and so on along one dimension, as i32."""
    result = constant(builder, 0, torch.int32)
    for place, extent in enumerate(factors):
        value = builder.op("fuse.iota", [], Value("i32", (extent,)), dim=0).results[0]
        axes = tuple(Axis(each, 0 if other == place else None) for other, each in enumerate(factors))
        along = Tensor(builder, value, torch.int32, (axes,))
        result = result * expression_of(extent) + along if place else along
    return result if factors else unsqueeze(result, 0)


def positions(x: Tensor, dim: int) -> Tensor:
    """Each element's index along a dimension, in a shape that broadcasts with `x`."""
    return unsqueeze(unsqueeze(iota(x.builder, factors_of(x)[dim]), 1, x.rank - 1 - dim), 0, dim)


def stored_along(x: Tensor, dim: int) -> Tensor:
    """The same tensor, of a value that is not repeated along this dimension."""
    if all(axis.dim is not None for axis in x.dimensions[dim]):
        return x
    return wrap(x.builder, x.dense(), x.dtype, factors_of(x))


def with_value(x: Tensor, value: Value, dtype: Any = None) -> Tensor:
    """Sees `value` as `x` sees its own. Their static dimensions may differ in size."""
    kept = [dim for dim, extent in enumerate(value.shape) if extent != 1]
    squeezed, dims = _regrouped(x.builder, value, [value.shape[dim] for dim in kept])
    moved = {dim: Axis(value.shape[dim], next(dims)) for dim in kept}
    dimensions = tuple(
        tuple(axis if axis.dim is None else moved[axis.dim] for axis in each if axis.dim is None or axis.dim in moved)
        for each in x.dimensions
    )
    return Tensor(x.builder, squeezed, dtype or x.dtype, dimensions)


def narrow(x: Tensor, dim: int, start: int, length: int, step: int = 1) -> Tensor:
    """A slice of a static dimension."""
    if length == x.shape[dim]:
        return x
    (axis,) = x.dimensions[dim]
    if axis.dim is None:
        return expand(unsqueeze(squeeze(x, dim), dim), [*x.shape[:dim], length, *x.shape[dim + 1 :]])
    shape = [length if each == axis.dim else extent for each, extent in enumerate(x.value.shape)]
    if step == 1 or length == 1:
        return with_value(x, x.builder.tensor("fuse.slice", [x.value], shape, dim=axis.dim, start=start))
    return with_value(x, x.builder.tensor("fuse.strided_slice", [x.value], shape, dim=axis.dim, start=start, step=step))


def concat(parts: Sequence[Tensor], dim: int) -> Tensor:
    """Along a dynamic dimension the parts have one size."""
    first, sizes = parts[0], [part.shape[dim] for part in parts]
    if len(parts) == 1:
        return first
    if not is_static(sizes):
        return flatten(concat([unsqueeze(part, dim) for part in parts], dim), dim, dim + 2)
    # The joined dimension goes behind the dynamic ones, where an axis of 1 is cheap to make.
    factors = factors_of(max(parts, key=lambda part: len(part.value.shape)))
    rows = max((each + 1 for each, extents in enumerate(factors) if not is_static(extents)), default=0)
    if dim < rows:
        return move(concat([move(part, dim, rows - 1) for part in parts], rows - 1), rows - 1, dim)
    before = [extent for each in factors[:dim] for extent in each]
    after = [extent for each in factors[dim + 1 :] for extent in each]
    values = []
    for part, size in zip(parts, sizes, strict=True):
        shape = [*before, size, *after]
        if part.value.shape and [axis.extent for axis in part.axes] != [extent for extent in shape if extent != 1]:
            raise UnsupportedError("its operands were flattened from dynamic dimensions in different ways")
        values.append(dense_as(part, shape) if part.value.shape else part.builder.broadcast(part.value, [], shape))
    joined = first.builder.tensor("fuse.concat", values, [*before, sum(sizes), *after], dim=len(before))
    return wrap(first.builder, joined, first.dtype, [*factors[:dim], [sum(sizes)], *factors[dim + 1 :]])


def repeated(x: Tensor, factors: Factors) -> Tensor:
    """One number, along these axes."""
    return replace(x, dimensions=tuple(tuple(Axis(extent, None) for extent in each) for each in factors))
