"""Reading and writing at indices that are tensors.

The dimensions of the table are a batch, then one for each index, then the rest. The indices are i32 of one shape, which
starts with that batch. What is read or written has that shape, and then the rest.
"""

import operator
from collections.abc import Sequence
from functools import reduce as fold
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.combine import reduce
from warpsmith.frontend.ir import is_static
from warpsmith.frontend.rows import merge_rows
from warpsmith.frontend.tensor import Tensor


def as_index(index: Tensor, wraps_at: Any = None) -> Tensor:
    """As i32. What is out of range stays so. A negative index counts back from `wraps_at`, if that is given."""
    index = index.narrowest()
    is_never_negative = index.value.made_by("fuse.iota", "fuse.topk")
    if index.dtype == torch.int64:
        index = index.maximum(-(2**31)).minimum(2**31 - 1)
    index = index.to(torch.int32)
    return index if wraps_at is None or is_never_negative else (index + wraps_at).where(index.compare("lt", 0), index)


def linear_index(indices: Sequence[Tensor], sizes: Sequence[Any]) -> Tensor:
    """The row-major position, or -1 if any index is out of range."""
    if len(indices) == 1:
        return indices[0]
    pairs = list(zip(indices, sizes, strict=True))
    inside = fold(operator.and_, (index.compare("ge", 0) & index.compare("lt", size) for index, size in pairs))
    return fold(lambda total, pair: total * pair[1] + pair[0], pairs[1:], indices[0]).where(inside, -1)


def pick(table: Tensor, batch: int, indices: Sequence[Tensor]) -> Tensor:
    stop = batch + len(indices)
    rest, shape = layout.factors_of(table)[stop:], indices[0].shape
    is_one_line = is_static(table.shape[batch:]) or sum(map(len, table.dimensions[batch:])) == 1
    if any(table.dimensions[:batch]) and is_static(shape[batch:] + table.shape[stop:]) and is_one_line:
        return _take(table, batch, linear_index(indices, table.shape[batch:stop]), stop)
    leading = [layout.positions(indices[0], dim) for dim in range(batch)]
    index = layout.expand(linear_index([*leading, *indices], table.shape[:stop]), shape)
    rows = layout.flatten(table, 0, stop)
    if not rows.dimensions[0]:
        return layout.expand(
            layout.unsqueeze(rows, 0, index.rank - 1) if index.rank else layout.squeeze(rows, 0), shape + rows.shape[1:]
        )
    source, places = merge_rows(table.builder, rows.dense(), len(rows.dimensions[0])), index.dense()
    picked = table.builder.tensor("fuse.gather", [source, places], places.shape + source.shape[1:])
    return layout.wrap(table.builder, picked, table.dtype, layout.factors_of(index) + rest)


def _take(table: Tensor, batch: int, index: Tensor, stop: int) -> Tensor:
    """Picks within each row of the batch, which is seen as one line."""
    shape, rest = index.shape + table.shape[stop:], layout.flatten(table, stop, table.rank)
    index = layout.unsqueeze(index, index.rank)
    if rest.dimensions[-1]:
        index = index * rest.shape[-1] + layout.iota(table.builder, layout.factors_of(rest)[-1])
    lines, index = layout.flatten(table, batch, table.rank), layout.flatten(index, batch, index.rank)
    outer = layout.factors_of(lines)[:batch]
    leading = [extent for each in outer for extent in each]
    source = layout.dense_as(lines, [*leading, *(layout.factors_of(lines)[-1] or [1])])
    places = layout.dense_as(_with_batch_of(lines, index), [*leading, index.shape[-1]])
    taken = table.builder.tensor("fuse.take", [source, places], places.shape)
    return layout.view(layout.wrap(table.builder, taken, table.dtype, [*outer, [index.shape[-1]]]), shape)


def _with_batch_of(lines: Tensor, index: Tensor) -> Tensor:
    """A batch that the index is only repeated along takes the axes that the table has."""
    zeros = layout.repeated(index.constant(0), [*layout.factors_of(lines)[:-1], []])
    return layout.broadcast_together([zeros, index])[1]


def pick_along(table: Tensor, dim: int, index: Tensor) -> Tensor:
    """As `table[:, ..., index]`, with the same indices for everything before `dim`."""
    if any(table.dimensions[:dim]) and is_static(index.shape + table.shape[dim:]):
        return pick(table, dim, [layout.expand(index, table.shape[:dim] + index.shape)])
    picked = pick(layout.move(table, dim, 0), 0, [index])
    count = index.rank
    return layout.permute(picked, [*range(count, count + dim), *range(count), *range(count + dim, picked.rank)])


def place(table: Tensor, batch: int, indices: Sequence[Tensor], values: Tensor, combiner: str | None = None) -> Tensor:
    """A copy of the table with values written, or combined with its own. The last write to a place wins.

    Every place is compared with every index. `writes.py` finds the writes that need none of this.
    """
    stop, count = batch + len(indices), indices[0].rank
    values = layout.flatten(layout.expand(values, indices[0].shape + table.shape[stop:]), batch, count)
    lines = [layout.unsqueeze(layout.flatten(index, batch, count), batch, len(indices)) for index in indices]
    own = layout.unsqueeze(layout.repeated(table.constant(0), layout.factors_of(table)[:stop]), stop)
    hits = fold(
        operator.and_, (line.compare("eq", layout.positions(own, dim)) for dim, line in enumerate(lines, batch))
    )
    rest = table.rank - stop
    if combiner is None:
        last = layout.squeeze(reduce("max", layout.positions(hits, stop).where(hits, -1), [stop]), stop)
        written = pick(values, batch, [layout.expand(last, table.shape[:stop])])
        return written.where(layout.unsqueeze(last.compare("ge", 0), stop, rest), table)
    wide = torch.float32 if table.dtype.is_floating_point else table.dtype
    old = layout.unsqueeze(table.to(wide), stop)
    spread = layout.unsqueeze(values.to(wide), batch, len(indices))
    combined = reduce(
        combiner, spread.where(layout.unsqueeze(hits, stop + 1, rest), 0 if combiner == "add" else old), [stop]
    )
    join = {"add": operator.add, "max": Tensor.maximum, "min": Tensor.minimum}[combiner]
    return layout.squeeze(join(old, combined), stop).to(table.dtype)
