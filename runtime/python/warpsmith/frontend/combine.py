"""Reductions and scans of any type, from those that `fuse` has: of f32 and of i32."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce as fold

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.ir import is_static
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Axis, Tensor, bits_of

# How long a dynamic dimension may be for a sum of i64 to be exact.
_LONGEST_DYNAMIC = 1 << 23


def _reduce_natively(combiner: str, x: Tensor, dims: Iterable[int]) -> Tensor:
    for dim in dims:
        x = layout.stored_along(x, dim)
    gone = sorted((axis.dim for dim in dims for axis in x.dimensions[dim] if axis.dim is not None), reverse=True)
    value = x.value
    for each in gone:
        shape = value.shape[:each] + value.shape[each + 1 :]
        value = x.builder.tensor("fuse.reduce", [value], shape, combiner=combiner, dim=each)

    def renumbered(axis: Axis) -> Axis:
        return axis if axis.dim is None else Axis(axis.extent, axis.dim - sum(each < axis.dim for each in gone))

    kept = [() if dim in dims else tuple(map(renumbered, each)) for dim, each in enumerate(x.dimensions)]
    return replace(x, value=value, dimensions=tuple(kept))


def _summed(x: Tensor, dims: Iterable[int], add: Callable[[Tensor], Tensor]) -> Tensor:
    """`add` sums f32 or i32. An i64 is cut into limbs so short that their sums cannot overflow."""
    if x.dtype != torch.int64:
        return add(x.to(torch.float32 if x.dtype.is_floating_point else torch.int32))
    count = fold(operator.mul, (x.shape[dim] for dim in dims), 1)
    width = 31 - ((count if isinstance(count, int) else _LONGEST_DYNAMIC) - 1).bit_length()
    source = x.narrowest()
    bits = bits_of(source.dtype)
    if bits <= width:
        return add(source.to(torch.int32)).to(x.dtype)
    limbs = {shift: source >> shift if shift else source for shift in range(0, bits, width)}
    # The last limb keeps the sign.
    limbs |= {shift: limb & (1 << width) - 1 for shift, limb in limbs.items() if shift + width < bits}
    return fold(operator.add, (add(limb.to(torch.int32)).to(x.dtype) << shift for shift, limb in limbs.items()))


def reduce(combiner: str, x: Tensor, dims: list[int]) -> Tensor:
    """The `add`, `max` or `min`. The dimensions stay, with a size of 1. Floats come back as f32."""
    if combiner == "add":
        total = _summed(x, dims, lambda each: _reduce_natively("add", each, dims))
        return total if x.dtype.is_floating_point else total.to(x.dtype)
    if x.dtype.is_floating_point:
        return _reduce_natively(combiner, x.to(torch.float32), dims)
    if x.narrowest().dtype != torch.int64:
        return _reduce_natively(combiner, x.to(torch.int32), dims).to(x.dtype)
    # The high words decide, and the low ones, made signed, break ties.
    sign = 1 << 31
    high, low = (x >> 32).to(torch.int32), ((x & 2 * sign - 1) - sign).to(torch.int32)
    best = _reduce_natively(combiner, high, dims)
    tied = low.where(high.compare("eq", best), -sign if combiner == "max" else sign - 1)
    return (best.to(x.dtype) << 32) + _reduce_natively(combiner, tied, dims).to(x.dtype) + sign


def last_is_one_axis(x: Tensor) -> None:
    if len(x.dimensions[-1]) > 1:
        raise UnsupportedError("it works along a dimension that was flattened from a dynamic one and others")


def running_sum(x: Tensor) -> Tensor:
    """Along the last dimension."""
    last_is_one_axis(x)

    def scan(each: Tensor) -> Tensor:
        value = each.dense()
        return layout.wrap(
            x.builder, x.builder.tensor("fuse.scan", [value], value.shape), each.dtype, layout.factors_of(each)
        )

    return _summed(x, [x.rank - 1], scan) if x.dimensions[-1] else x


def running(x: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """A Hillis-Steele scan along the last dimension."""
    last, size, distance = x.rank - 1, x.shape[-1], 1
    if not is_static([size]):
        raise UnsupportedError("it needs a static dimension")
    while distance < size:
        joined = combine(layout.narrow(x, last, 0, size - distance), layout.narrow(x, last, distance, size - distance))
        x, distance = layout.concat([layout.narrow(x, last, 0, distance), joined], last), 2 * distance
    return x
