"""Matrix products and depthwise convolutions."""

import operator
from collections.abc import Sequence
from functools import reduce as fold
from typing import Any

import torch

from warpsmith.frontend import layout, matmul
from warpsmith.frontend.ir import is_static
from warpsmith.frontend.operators.registry import Call, aten, lowers
from warpsmith.frontend.operators.shapes import pad
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor


def _product(call: Call, x: Tensor, weight: Tensor) -> Tensor:
    return matmul.product(x, weight, call.compute_type)


@lowers(aten.linear.default)
def _linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _product(call, layout.unsqueeze(x, 0, 2 - min(x.rank, 2)), layout.unsqueeze(weight, 0, 2 - weight.rank))
    product = layout.view(product, call.shape)
    return call.finish(product + call.promote(bias) if bias else product)


lowers(aten.mm)(lambda call, x, y, *_: call.finish(_product(call, x, layout.move(y, 0, 1))))


@lowers(aten.addmm.default)
def _add_product(call: Call, bias: Tensor, x: Tensor, y: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = _product(call, x, layout.move(y, 0, 1)) * alpha
    return call.finish(product + call.promote(bias) * beta if beta else product)


@lowers(aten._scaled_mm.default)
def _scaled_product(
    call: Call,
    x: Tensor,
    y: Tensor,
    x_scale: Tensor,
    y_scale: Tensor,
    bias: Tensor | None = None,
    result_scale: Any = None,
    *_: Any,
    **__: Any,
) -> Tensor:
    weight, scales = layout.move(y, 0, 1), [layout.unsqueeze(each, 0, 2 - each.rank) for each in (x_scale, y_scale)]
    if result_scale or x_scale.dtype != torch.float32 or scales[0].shape[1] != 1 or scales[1].shape[0] != 1:
        raise UnsupportedError("its operands need an f32 scale for each tensor or row, and its result none")
    is_ready = is_static(weight.shape) and x.shape[1] % matmul.K_MULTIPLE == 0 and call.builder.may_merge_rows()
    if x.dtype == y.dtype == torch.float8_e4m3fn and is_ready:
        of_rows = layout.broadcast_together([scales[0], layout.narrow(x, 1, 0, 1)])[0]
        of_weights = layout.expand(layout.move(scales[1], 0, 1), [weight.shape[0], 1])
        product = matmul.dense_product("fuse.scaled_matmul", [x, of_rows], [weight, of_weights])
    else:
        product = _product(call, x, weight) * scales[0] * scales[1]
    return call.finish(product + call.promote(bias) if bias else product)


@lowers(aten.bmm)
def _batched_product(call: Call, x: Tensor, y: Tensor, *_: Any) -> Tensor:
    weight = layout.move(y, 1, 2)
    is_shared = all(axis.dim is None for axis in weight.dimensions[0])
    return call.finish(_product(call, x, layout.squeeze(weight, 0) if is_shared else weight))


@lowers(aten.convolution)
def _convolve(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _: Any,
    groups: int,
) -> Tensor:
    if x.rank != 3 or transposed or not groups == x.shape[1] == weight.shape[0] or not is_static(x.shape[1:]):
        raise UnsupportedError("only a depthwise conv1d of a static length can be fused")
    signal, taps = pad(call, call.promote(x), [padding[0]] * 2), layout.squeeze(call.promote(weight), 1)
    terms = [
        layout.narrow(signal, 2, tap * dilation[0], call.shape[2], stride[0]) * layout.narrow(taps, 1, tap, 1)
        for tap in range(taps.shape[1])
    ]
    return call.finish(fold(operator.add, terms + ([layout.unsqueeze(call.promote(bias), 1)] if bias else [])))
