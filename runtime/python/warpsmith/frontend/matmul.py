"""Puts `x @ weight.mT` on tensor cores where that pays, whatever its types and leading dimensions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.combine import reduce
from warpsmith.frontend.ir import Value, expression_of, is_static
from warpsmith.frontend.rows import merge_rows, split_rows
from warpsmith.frontend.tensor import Tensor, constant

K_MULTIPLE = 32
# Up to so many terms a token, multiplying and summing in registers beats a GEMM that needs stages around it.
_FEW_TERMS = 16384
# Both 16-bit types hold every value of these.
_NARROW = {torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint8, torch.bool}


def dense_product(name: str, of_rows: Sequence[Tensor], of_weights: Sequence[Tensor]) -> Tensor:
    """Each operand is followed by its scales, if the op takes them. All leading dimensions become the rows."""
    x, n = of_rows[0], of_weights[0].shape[0]
    builder, outer = x.builder, layout.factors_of(x)[:-1]
    leading = [extent for each in outer for extent in each]
    values = [layout.dense_as(each, [*leading, each.shape[-1]]) for each in of_rows]
    rows = [merge_rows(builder, each, len(leading), dynamic=True) for each in values]
    weights = [layout.dense_as(each, each.shape) for each in of_weights]
    results = Value("f32", (rows[0].shape[0], n)), Value("i32", rows[0].shape[:1])
    product = builder.op(name, [*rows, *weights], *results, k=x.shape[-1]).results[0]
    return layout.wrap(builder, split_rows(builder, product, leading), torch.float32, [*outer, [n]])


def _grouped_product(x: Tensor, weight: Tensor) -> Tensor:
    """Of `[groups, rows, k]` and `[groups, n, k]`, in the masked layout with every row in use."""
    builder, (groups, n, k), (count,) = x.builder, weight.shape, layout.factors_of(x)[1] or [1]
    a = layout.dense_as(layout.move(x, 1, 0), [count, groups, k])
    if isinstance(count, int):
        # A matmul's rows are dynamic.
        numbers = builder.row_numbers(count)
        a = builder.tensor("fuse.gather", [a, numbers], [*numbers.shape, groups, k])
    rows = a.shape[0]
    if groups == 1:
        operands = [builder.reshape(a, [rows, k]), layout.dense_as(weight, [n, k])]
        product = builder.op("fuse.matmul", operands, Value("f32", (rows, n)), Value("i32", (rows,))).results[0]
    else:
        everything = layout.expand(constant(builder, 2**31 - 1, torch.int32), [groups]).dense()
        counts = builder.stage("counts", everything)
        operands = [builder.transpose(a, [1, 0, 2]), layout.dense_as(weight, weight.shape), counts]
        results = Value("f32", (groups, rows, n)), Value("i32", (groups, rows))
        product = builder.transpose(builder.op("fuse.matmul", operands, *results, masked=True).results[0], [1, 0, 2])
    if isinstance(count, int):
        numbers = layout.dense_as(layout.iota(builder, [count] * (count > 1)), [count])
        product = builder.tensor("fuse.gather", [product, numbers], [count, *product.shape[1:]])
    return layout.move(layout.wrap(builder, product, torch.float32, [[count], [groups], [n]]), 0, 1)


def _unmerged_product(x: Tensor, weight: Tensor) -> Tensor | None:
    """The one dynamic axis of `x` makes the rows, and the static ones around it make groups."""
    *leading, k = x.shape
    if weight.rank == 3 and len(x.dimensions[1]) > 1:
        return None
    if weight.rank == 3:
        return _grouped_product(x, weight)
    if is_static(leading):
        product = _grouped_product(layout.view(x, [1, math.prod(leading), k]), layout.unsqueeze(weight, 0))
        return layout.view(product, [*leading, weight.shape[0]])
    sizes = [expression_of(axis.extent) for dimension in x.dimensions[:-1] for axis in dimension]
    dynamic = [dim for dim, size in enumerate(sizes) if not isinstance(size, int)]
    if len(dynamic) > 1:
        return None
    moved = layout.move(layout.view(x, [*sizes, k]), dynamic[0], -2)
    grouped = layout.flatten(moved, 0, moved.rank - 2)
    product = _grouped_product(grouped, layout.expand(weight, [grouped.shape[0], *weight.shape]))
    product = layout.move(layout.view(product, [*moved.shape[:-1], weight.shape[0]]), -2, dynamic[0])
    return layout.view(product, [*leading, weight.shape[0]])


def _bf16_pieces(x: Tensor) -> list[Tensor]:
    """Up to three that add up to it, each 2^-8 of the one before."""
    count = 1 if x.dtype in (torch.bfloat16, *_NARROW) else 2 if x.dtype == torch.float16 else 3
    pieces, rest = [x.to(torch.bfloat16)], x.to(torch.float32)
    while len(pieces) < count:
        rest = rest - pieces[-1].to(torch.float32)
        pieces.append(rest.to(torch.bfloat16))
    return pieces


def _in_16_bits(x: Tensor, weight: Tensor) -> list[Tensor]:
    """Operands with the same product, and a K that a GEMM takes. Wider ones are split into bf16 pieces along K."""
    wide = {x.dtype, weight.dtype} - _NARROW
    if wide == {torch.float16}:
        terms = [(x.to(torch.float16), weight.to(torch.float16))]
    else:
        pairs = [(i + j, a, b) for i, a in enumerate(_bf16_pieces(x)) for j, b in enumerate(_bf16_pieces(weight))]
        # The smallest terms go first, and those below an f32's last bit are left out.
        terms = [(a, b) for order, a, b in sorted(pairs, key=lambda pair: -pair[0]) if order < 3]
    spare = -len(terms) * x.shape[-1] % K_MULTIPLE
    if spare:
        a, b = (layout.expand(each.constant(0), [*each.shape[:-1], spare]) for each in terms[0])
        terms.append((a, b))
    operands = [layout.concat(parts, parts[0].rank - 1) for parts in zip(*terms, strict=True)]
    if len(terms) == 1:
        return operands
    # In memory, TMA can load them. Else every tile would make its own again.
    return [replace(each, value=x.builder.stage("operand", each.value)) for each in operands]


def _on_tensor_cores(x: Tensor, weight: Tensor) -> Tensor | None:
    """Products of 16-bit numbers are exact in f32, so operands that were only widened count as what they were."""
    x, weight = x.narrowest(), weight.narrowest()
    if not is_static(weight.shape) or weight.shape[-2] == 1:
        return None
    n, k = weight.shape[-2:]
    merges = weight.rank == 2 and x.builder.may_merge_rows()
    is_ready = (
        merges
        and k % K_MULTIPLE == 0
        and {x.dtype, weight.dtype} - _NARROW in ({torch.bfloat16}, {torch.float16}, set())
    )
    if not is_ready and n * math.prod(axis.extent for axis in x.axes if isinstance(axis.extent, int)) <= _FEW_TERMS:
        return None
    x, weight = _in_16_bits(x, weight)
    return dense_product("fuse.matmul", [x], [weight]) if merges else _unmerged_product(x, weight)


def product(x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """`x @ weight.mT`, summed in `dtype`. The weight is one matrix, or one for each of a batch."""
    if dtype.is_floating_point and (result := _on_tensor_cores(x, weight)):
        return result
    terms = layout.unsqueeze(x.to(dtype), x.rank - 1) * layout.unsqueeze(weight.to(dtype), weight.rank - 2)
    return layout.squeeze(reduce("add", terms, [terms.rank - 1]), terms.rank - 1)
