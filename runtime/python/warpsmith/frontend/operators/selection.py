"""Top-k, sorting and argmax. As in eager, a NaN is larger than every number. Ties go to the lowest index."""

import math
from functools import partial
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.combine import last_is_one_axis, reduce
from warpsmith.frontend.ir import Value
from warpsmith.frontend.lookups import pick, place
from warpsmith.frontend.operators.elementwise import comparable
from warpsmith.frontend.operators.reductions import reduced
from warpsmith.frontend.operators.registry import Call, aten, lowers
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor, apply, bits_of

# Up to this width two reductions find an argmax in fewer steps than a top-k does.
_SHORT_ROW = 8192
# So few come sorted for free.
_MOST_SORTED_IN_REGISTERS = 64


def _largest_keys(keys: Tensor, k: int, *, ordered: bool = True) -> Tensor:
    """Their indices, by `fuse.topk`."""
    last_is_one_axis(keys)
    source = keys.dense()
    shape = (*source.shape[:-1], k)
    op = keys.builder.op(
        "fuse.topk",
        [source],
        Value(source.element, shape),
        Value("i32", shape),
        unordered=not ordered and k > _MOST_SORTED_IN_REGISTERS,
    )
    return layout.wrap(keys.builder, op.results[1], torch.int32, [*layout.factors_of(keys)[:-1], [k]])


def _ranked_by_counting(x: Tensor, k: int, largest: bool) -> Tensor:
    """For integers that no f32 holds: each element's rank is the number of those that go before it."""
    index = layout.positions(x, x.rank - 1)
    own, other = layout.unsqueeze(x, x.rank), layout.unsqueeze(x, x.rank - 1)
    is_earlier = layout.unsqueeze(index, x.rank - 1).compare("lt", layout.unsqueeze(index, x.rank))
    goes_before = other.compare("gt" if largest else "lt", own) | (other.compare("eq", own) & is_earlier)
    ranks = layout.squeeze(reduce("add", goes_before.to(torch.int32), [x.rank]), x.rank)
    return place(
        layout.expand(index.constant(0), [*x.shape[:-1], k]), x.rank - 1, [ranks], layout.expand(index, x.shape)
    )


def _best_indices(x: Tensor, k: Any, largest: bool, *, ordered: bool = True) -> Tensor:
    """Along the last dimension."""
    if x.shape[-1] == 1:
        return layout.expand(layout.positions(x, x.rank - 1), x.shape)
    x = comparable(x.narrowest())
    if not x.dtype.is_floating_point and bits_of(x.dtype) > 16:
        return _ranked_by_counting(x, k, largest)
    if not isinstance(k, int) or k == 0:
        raise UnsupportedError("it needs a static number of results, and at least one")
    keys = x if x.dtype.is_floating_point else x.to(torch.float32)
    # fuse.topk counts a NaN as -inf.
    return _largest_keys(apply("arith.minnumf", keys, math.inf) if largest else -keys, k, ordered=ordered)


@lowers(aten.topk.default)
def _top_k(call: Call, x: Tensor, k: Any, dim: int = -1, largest: bool = True, ordered: bool = True) -> list[Tensor]:
    x = layout.move(x, dim, -1)
    indices = _best_indices(x, k, largest, ordered=ordered)
    return [layout.move(each, -1, dim) for each in (pick(x, x.rank - 1, [indices]), indices.to(torch.int64))]


@lowers(aten.sort.default, aten.sort.stable)
def _sort(call: Call, x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> list[Tensor]:
    return _top_k(call, x, x.shape[dim], dim, descending)


@lowers(aten.kthvalue.default)
def _kth_value(call: Call, x: Tensor, k: int, dim: int = -1, *_: Any) -> list[Tensor]:
    size = x.shape[dim]
    largest = isinstance(size, int) and 2 * k > size
    count = size - k + 1 if largest else k
    return [
        layout.view(layout.narrow(each, dim % x.rank, count - 1, 1), call.shape)
        for each in _top_k(call, x, count, dim, largest)
    ]


@lowers(aten.median.dim)
def _median(call: Call, x: Tensor, dim: int, *_: Any) -> list[Tensor]:
    """The lower of two middle elements, or a NaN if there is one."""
    middle = _kth_value(call, x, (x.shape[dim] + 1) // 2, dim)
    largest = _extreme_and_argument("max", call, x, dim)
    return [own.where(~largest[0].is_nan(), other) for own, other in zip(middle, largest, strict=True)]


def _first_extreme(combiner: str, x: Tensor, dim: int) -> Tensor:
    size = x.shape[dim]
    is_long = size > _SHORT_ROW if isinstance(size, int) else len(x.dimensions[dim]) == 1 < len(x.axes)
    if is_long and dim == x.rank - 1 and x.dtype.is_floating_point:
        return _best_indices(x if combiner == "max" else -comparable(x), 1, largest=True)
    wide = x.to(torch.float32) if x.dtype.is_floating_point else x
    is_best = wide.compare("eq", reduce(combiner, wide, [dim]))
    is_best = is_best | wide.is_nan() if x.dtype.is_floating_point else is_best
    return reduce("min", layout.positions(x, dim).where(is_best, 2**31 - 1), [dim])


def _argument(combiner: str, call: Call, x: Tensor, dim: int | None = None, *_: Any) -> Tensor:
    if dim is None or not x.rank:
        x, dim = layout.flatten(x, 0, x.rank), 0
    return layout.view(_first_extreme(combiner, x, dim % x.rank).to(torch.int64), call.shape)


def _extreme_and_argument(combiner: str, call: Call, x: Tensor, dim: int, *_: Any) -> tuple[Tensor, Tensor]:
    return reduced(call, reduce(combiner, x, [dim % x.rank] if x.rank else [])), _argument(combiner, call, x, dim)


lowers(aten.argmax)(partial(_argument, "max"))
lowers(aten.argmin)(partial(_argument, "min"))
lowers(aten.max.dim)(partial(_extreme_and_argument, "max"))
lowers(aten.min.dim)(partial(_extreme_and_argument, "min"))
