"""Gathers, and scatters that give a new tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.lookups import as_index, pick, pick_along, place
from warpsmith.frontend.operators.registry import Call, aten, lowers
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor

_COMBINERS = {"add": "add", "sum": "add", "amax": "max", "amin": "min"}


@dataclass(frozen=True)
class Subscript:
    """The indices of `x[a, :, b]`, for `x` with the indexed dimensions moved to the front."""

    #: The permutation that moves them there.
    order: list[int]
    indices: list[Tensor]
    #: The permutation from what they pick to what PyTorch's rules give, which is in place if they were neighbours.
    result_order: list[int]

    @staticmethod
    def of(shape: Sequence[Any], given: Sequence[Tensor | None]) -> "Subscript":
        indexed = {dim: index for dim, index in enumerate(given) if index}
        if any(index.dtype in (torch.bool, torch.uint8) for index in indexed.values()):
            raise UnsupportedError("the number of elements that a mask picks depends on data; use torch.where")
        indices = layout.broadcast_together([as_index(index, shape[dim]) for dim, index in indexed.items()])
        before = min(indexed) if max(indexed) - min(indexed) < len(indexed) else 0
        count, rest = indices[0].rank, [dim for dim in range(len(shape)) if dim not in indexed]
        picked = [*range(count, count + before), *range(count), *range(count + before, count + len(rest))]
        return Subscript([*indexed, *rest], indices, picked)

    def batch(self, table: Tensor) -> int:
        """How many of the first indices only count along their dimension, as in `x[arange(n), ids]`."""
        for dim, index in enumerate(self.indices[:-1]):
            is_iota = index.value.made_by("fuse.iota") and dim < index.rank and index.shape[dim] == table.shape[dim]
            if not is_iota or [axis.dim for axis in index.dimensions[dim]] != [0]:
                return dim
        return len(self.indices) - 1

    def arrange(self, values: Tensor, table_shape: Sequence[Any]) -> Tensor:
        """Takes what is assigned to the subscript."""
        shape = self.indices[0].shape + [table_shape[dim] for dim in self.order[len(self.indices) :]]
        while values.rank > len(shape):
            values = layout.squeeze(values, 0)
        whole = layout.expand(values, [shape[dim] for dim in self.result_order])
        return layout.permute(whole, [self.result_order.index(dim) for dim in range(len(shape))])


@lowers(aten.index.Tensor)
def _index(call: Call, x: Tensor, given: Sequence[Tensor | None]) -> Tensor:
    subscript = Subscript.of(x.shape, given)
    if len(subscript.indices) == 1:
        return pick_along(x, subscript.order[0], subscript.indices[0])
    table = layout.permute(x, subscript.order)
    batch = subscript.batch(table)
    return layout.permute(pick(table, batch, subscript.indices[batch:]), subscript.result_order)


@lowers(aten.index_put)
def _index_put(
    call: Call, x: Tensor, given: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    masks = [(dim, index) for dim, index in enumerate(given) if index]
    if len(masks) == 1 and masks[0][1].dtype == torch.bool and not any(values.dimensions):
        dim, mask = masks[0]
        value = layout.view(values, []).to(x.dtype)
        mask = layout.unsqueeze(mask, mask.rank, x.rank - dim - mask.rank)
        return call.finish((x + value if accumulate else value).where(mask, x))
    subscript = Subscript.of(x.shape, given)
    table, values = layout.permute(x, subscript.order), subscript.arrange(values.to(x.dtype), x.shape)
    batch = subscript.batch(table)
    result = place(table, batch, subscript.indices[batch:], values, "add" if accumulate else None)
    return layout.permute(result, [subscript.order.index(dim) for dim in range(x.rank)])


lowers(aten.embedding)(lambda call, table, index, *_: pick_along(table, 0, as_index(index)))


@lowers(aten.index_select)
def _index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return layout.view(pick_along(x, dim % x.rank, as_index(index)), call.shape)


def _trimmed(x: Tensor, shape: Sequence[Any]) -> Tensor:
    """The corner of `x` that an index of this shape reaches."""
    for dim, size in enumerate(shape):
        if size != x.shape[dim]:
            if not isinstance(size, int) or not isinstance(x.shape[dim], int):
                raise UnsupportedError("its index must have the same dynamic sizes as its other operands")
            x = layout.narrow(x, dim, 0, size)
    return x


@lowers(aten.gather.default)
def _gather(call: Call, x: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    table, index = layout.move(x, dim, -1), layout.move(as_index(index), dim, -1)
    return layout.move(pick(_trimmed(table, index.shape[:-1]), x.rank - 1, [index]), -1, dim)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def _scatter(call: Call, x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None) -> Tensor:
    if reduce is not None and reduce not in _COMBINERS:
        raise UnsupportedError(f'cannot reduce by "{reduce}"')
    values = call.cast(source, x.dtype)
    values = _trimmed(values, index.shape) if values.rank else layout.expand(values, index.shape)
    table, index, values = (layout.move(each, dim, -1) for each in (x, as_index(index), values))
    batch = next((dim for dim in range(x.rank - 1) if index.shape[dim] != table.shape[dim]), x.rank - 1)
    indices = layout.broadcast_together([*(layout.positions(index, each) for each in range(batch, x.rank - 1)), index])
    return layout.move(place(table, batch, indices, values, reduce and _COMBINERS[reduce]), -1, dim)


lowers(aten.scatter_add.default)(partial(_scatter, reduce="add"))


@lowers(aten.scatter_reduce.two)
def _scatter_reduce(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    if not include_self:
        x = _scatter(call, x, dim, index, 0 if reduce == "sum" else source)
    return _scatter(call, x, dim, index, source, reduce)
