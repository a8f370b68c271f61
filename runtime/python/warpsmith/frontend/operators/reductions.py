"""Reductions, scans and softmax."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.combine import reduce, running, running_sum
from warpsmith.frontend.operators.elementwise import absolute, common_type
from warpsmith.frontend.operators.registry import Call, aten, lowers, prims
from warpsmith.frontend.tensor import Tensor, apply

Dims = int | Sequence[int] | None


def dims_of(x: Tensor, dim: Dims) -> list[int]:
    """None, like an empty list, stands for all."""
    listed = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return sorted(each % x.rank for each in listed) if x.rank else []


def reduced(call: Call, x: Tensor) -> Tensor:
    """Drops the dimensions of 1, unless `keepdim` has kept them in the result."""
    return layout.view(x.to(call.dtype), call.shape)


def _mean(x: Tensor, dims: list[int], correction: float = 0) -> Tensor:
    total = reduce("add", x, dims)
    count = total.constant(math.prod(x.shape[dim] for dim in dims))
    return total / ((count - correction).maximum(0) if correction else count)


def _summand(call: Call, x: Tensor) -> Tensor:
    return x.to(call.dtype).to(call.compute_type)


@lowers(aten.sum.dim_IntList, prims.sum)
def _sum(call: Call, x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    return reduced(call, reduce("add", _summand(call, x), dims_of(x, dim)))


@lowers(aten.mean.default, aten.mean.dim)
def _average(call: Call, x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    return reduced(call, _mean(_summand(call, x), dims_of(x, dim)))


def _extreme(combiner: str, call: Call, x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Tensor:
    return reduced(call, reduce(combiner, x.to(torch.bool) if call.dtype == torch.bool else x, dims_of(x, dim)))


lowers(aten.amax, aten.max.default)(partial(_extreme, "max"))
lowers(aten.amin, aten.min.default)(partial(_extreme, "min"))
lowers(aten.any.default, aten.any.dim, aten.any.dims)(
    lambda call, x, *a, **k: _extreme("max", call, x.to(torch.bool), *a, **k)
)


@lowers(aten.var_mean.correction)
def _variance_and_mean(
    call: Call, x: Tensor, dim: Dims = None, *, correction: float | None = None, **_: Any
) -> tuple[Tensor, Tensor]:
    wide, dims = x.to(torch.float32), dims_of(x, dim)
    mean = _mean(wide, dims)
    centred = wide - mean
    return reduced(call, _mean(centred * centred, dims, 1 if correction is None else correction)), reduced(call, mean)


lowers(aten.var.correction)(lambda *arguments, **options: _variance_and_mean(*arguments, **options)[0])
lowers(prims.var)(lambda call, x, dims, correction=1, **_: _variance_and_mean(call, x, dims, correction=correction)[0])


@lowers(aten.rms_norm.default)
def _rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    wide = x.to(torch.float32)
    squares = _mean(wide * wide, list(range(x.rank - len(shape), x.rank)))
    normed = wide * apply("math.rsqrt", squares + (torch.finfo(torch.float32).eps if eps is None else eps))
    return call.finish(normed * weight.to(torch.float32) if weight else normed)


def _exponentials(x: Tensor, dims: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The maximum, the exponentials of the distances from it, and their sum."""
    peak = reduce("max", x, dims)
    # Flushing drops only terms below 2^-126, of a sum of at least 1.
    terms = apply("math.exp", x - peak, approximate=True)
    return peak, terms, reduce("add", terms, dims)


@lowers(aten._softmax)
def _softmax(call: Call, x: Tensor, dim: int, _: bool) -> Tensor:
    _peak, terms, total = _exponentials(x.to(torch.float32), dims_of(x, dim))
    return call.finish(terms * (total.constant(1) / total))


@lowers(aten._log_softmax)
def _log_softmax(call: Call, x: Tensor, dim: int, _: bool) -> Tensor:
    wide = x.to(torch.float32)
    peak, _terms, total = _exponentials(wide, dims_of(x, dim))
    return call.finish(wide - peak - apply("math.log", total))


@lowers(aten.logsumexp.default)
def _log_sum_exp(call: Call, x: Tensor, dim: Dims, *_: Any) -> Tensor:
    peak, _terms, total = _exponentials(x.to(torch.float32), dims_of(x, dim))
    return reduced(call, peak.where(absolute(peak).compare("eq", math.inf), peak + apply("math.log", total)))


def _along(call: Call, x: Tensor, dim: int, scan: Callable[[Tensor], Tensor]) -> Tensor:
    if not x.rank:
        return x.to(call.dtype)
    return layout.move(scan(layout.move(_summand(call, x), dim, -1)), -1, dim).to(call.dtype)


lowers(aten.cumsum.default)(lambda call, x, dim, **_: _along(call, x, dim, running_sum))
lowers(aten.cumprod.default)(lambda call, x, dim, **_: _along(call, x, dim, partial(running, combine=operator.mul)))


@lowers(aten.prod.default, aten.prod.dim_int)
def _product(call: Call, x: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Tensor:
    x = _summand(call, x)
    for each in dims_of(x, dim):
        products = running(layout.move(x, each, -1), operator.mul)
        x = layout.move(layout.narrow(products, x.rank - 1, x.shape[each] - 1, 1), -1, each)
    return reduced(call, x)


@lowers(aten.searchsorted.Tensor)
def _search(
    call: Call, bounds: Tensor, x: Tensor, *, right: bool = False, side: str = "", sorter: Any = None, **_: Any
) -> Tensor:
    """Counts the bounds below each element, so their order is of no account."""
    dtype = common_type(bounds, x)
    bounds = bounds if bounds.rank == 1 else layout.unsqueeze(bounds, bounds.rank - 1)
    above = bounds.to(dtype).compare("gt" if right or side == "right" else "ge", layout.unsqueeze(x.to(dtype), x.rank))
    return reduced(call, reduce("add", (~above).to(torch.int32), [x.rank]))


lowers(aten.bucketize.Tensor)(lambda call, x, bounds, **options: _search(call, bounds, x, **options))
