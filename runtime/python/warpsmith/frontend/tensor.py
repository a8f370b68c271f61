"""A torch tensor as a view of a `fuse` value, and arithmetic on it.

A view costs no op until something needs its elements in order. So a broadcast value is computed once, `weight.T`
reaches a matmul as `weight`, and `x.view(-1, 128)` keeps a token and its groups as two dimensions.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from warpsmith.frontend.ir import Builder, Extent, Value, expression_of
from warpsmith.frontend.source import UnsupportedError

_ELEMENTS = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    torch.bool: "i1",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}
_UNORDERED = {"eq": "oeq", "ne": "une"}


def element_of(dtype: Any) -> str:
    if dtype not in _ELEMENTS:
        raise UnsupportedError(f"kernels have no {dtype}")
    return _ELEMENTS[dtype]


def is_unsigned(dtype: Any) -> bool:
    return dtype in (torch.bool, torch.uint8)


def bits_of(dtype: Any) -> int:
    return 1 if dtype == torch.bool else 8 * int(dtype.itemsize)


@dataclass(frozen=True)
class Axis:
    extent: Extent
    #: The dimension of the value that it runs along. None if the value is repeated along it.
    dim: int | None


#: One dimension as torch sees it, major axis first. A size of 1 has no axes, and any other static size has one.
Dimension = tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """Its operators take Python numbers and tensors of its own type. They broadcast, and never promote."""

    builder: Builder
    value: Value
    dtype: Any
    dimensions: tuple[Dimension, ...]

    @property
    def rank(self) -> int:
        return len(self.dimensions)

    @property
    def shape(self) -> list[Any]:
        """Numbers and SymPy expressions."""
        return [math.prod(expression_of(axis.extent) for axis in dimension) for dimension in self.dimensions]

    @property
    def axes(self) -> list[Axis]:
        return [axis for dimension in self.dimensions for axis in dimension]

    def dense(self) -> Value:
        """A tensor with one dimension for each axis, in order."""
        return self.arranged(self.axes)

    def arranged(self, axes: Sequence[Axis]) -> Value:
        stored = {place: axis.dim for place, axis in enumerate(axes) if axis.dim is not None}
        ordered = self.builder.transpose(self.value, list(stored.values()))
        return self.builder.broadcast(ordered, list(stored), [axis.extent for axis in axes])

    def constant(self, number: Any) -> Tensor:
        return constant(self.builder, number, self.dtype)

    def to(self, dtype: Any) -> Tensor:
        source = self.narrowest()
        if dtype in (self.dtype, source.dtype):
            return self if dtype == self.dtype else source
        if literal := source.value.made_by("arith.constant"):
            number = torch.tensor(literal.attributes["value"], dtype=source.dtype, device="cpu").to(dtype).item()
            return replace(constant(self.builder, number, dtype), dimensions=self.dimensions)
        return _converted(source, dtype)

    def narrowest(self) -> Tensor:
        """The same numbers in the type that they had before they were widened."""
        value, dtype = _before_widening(self.builder, self.value, self.dtype)
        return replace(self, value=value, dtype=dtype)

    def _arithmetic(self, other: Any, of_floats: str, of_integers: str, of_bools: str = "") -> Tensor:
        name = of_floats if self.dtype.is_floating_point else of_bools if self.dtype == torch.bool else of_integers
        return apply(f"arith.{name or of_integers}", self, other)

    def __add__(self, other: Any) -> Tensor:
        return self._arithmetic(other, "addf", "addi", "ori")

    def __sub__(self, other: Any) -> Tensor:
        return self._arithmetic(other, "subf", "subi")

    def __mul__(self, other: Any) -> Tensor:
        if isinstance(other, int | float) and other == 1:
            return self
        return self._arithmetic(other, "mulf", "muli", "andi")

    def __truediv__(self, other: Any) -> Tensor:
        return apply("arith.divf", self, other)

    def __neg__(self) -> Tensor:
        return apply("arith.negf", self) if self.dtype.is_floating_point else self.constant(0) - self

    def __and__(self, other: Any) -> Tensor:
        return apply("arith.andi", self, other)

    def __or__(self, other: Any) -> Tensor:
        return apply("arith.ori", self, other)

    def __invert__(self) -> Tensor:
        return apply("arith.xori", self, -1)

    def __lshift__(self, other: Any) -> Tensor:
        return apply("arith.shli", self, other)

    def __rshift__(self, other: Any) -> Tensor:
        return apply("arith.shrui" if is_unsigned(self.dtype) else "arith.shrsi", self, other)

    def maximum(self, other: Any) -> Tensor:
        return self._arithmetic(other, "maximumf", "maxui" if is_unsigned(self.dtype) else "maxsi", "ori")

    def minimum(self, other: Any) -> Tensor:
        return self._arithmetic(other, "minimumf", "minui" if is_unsigned(self.dtype) else "minsi", "andi")

    def compare(self, relation: str, other: Any) -> Tensor:
        """`relation` is eq, ne, lt, le, gt or ge."""
        if self.dtype.is_floating_point:
            predicate = _UNORDERED.get(relation, f"o{relation}")
            return apply("arith.cmpf", self, other, dtype=torch.bool, predicate=predicate)
        sign = "" if relation in _UNORDERED else "u" if is_unsigned(self.dtype) else "s"
        return apply("arith.cmpi", self, other, dtype=torch.bool, predicate=sign + relation)

    def is_nan(self) -> Tensor:
        return self.compare("ne", self)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """As `torch.Tensor.where`."""
        return apply("arith.select", condition, self, self.constant(other), dtype=self.dtype)


def constant(builder: Builder, number: Any, dtype: Any) -> Tensor:
    """`number` may be a SymPy expression of sizes. A tensor passes through."""
    if isinstance(number, Tensor):
        return number
    if not isinstance(number, int | float):
        passed = torch.int64 if number.is_Boolean or number.is_Relational or number.is_integer else torch.float32
        return Tensor(builder, builder.size_value(number, element_of(passed)), passed, ()).to(dtype)
    if dtype.is_floating_point and bits_of(dtype) == 8:
        return _converted(constant(builder, number, torch.float32), dtype)
    if dtype.is_floating_point:
        number = torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype).item()
    elif dtype == torch.bool:
        number = int(bool(number))
    else:
        number = torch.tensor(int(number), device="cpu").to(dtype).item()
    op = builder.op("arith.constant", [], Value(element_of(dtype), (), is_scalar=True), value=number)
    return Tensor(builder, op.results[0], dtype, ())


def _converted(x: Tensor, dtype: Any) -> Tensor:
    if dtype == torch.float8_e8m0fnu:
        # PyTorch rounds to the nearest power of two, and fuse.convert rounds up.
        bits = apply("arith.bitcast", apply("math.absf", x.to(torch.float32)), dtype=torch.int32).minimum(0xFF << 23)
        exponent = ((bits + (1 << 22)) >> 23).where(bits.compare("gt", 1 << 22), 0)
        return apply("arith.bitcast", exponent.to(torch.uint8), dtype=dtype)
    if dtype == torch.bool:
        return (x.to(torch.float32) if x.dtype.is_floating_point else x).compare("ne", 0)
    if x.dtype.is_floating_point and dtype.is_floating_point:
        return apply("fuse.convert", x, dtype=dtype)
    if x.dtype.is_floating_point:
        return apply("arith.fptosi", x.to(torch.float32), dtype=dtype if bits_of(dtype) == 64 else torch.int32).to(
            dtype
        )
    if dtype.is_floating_point:
        wide = apply("arith.uitofp" if is_unsigned(x.dtype) else "arith.sitofp", x, dtype=torch.float32)
        return wide.to(dtype)
    if bits_of(dtype) == bits_of(x.dtype):
        return replace(x, dtype=dtype)
    extension = "arith.extui" if is_unsigned(x.dtype) else "arith.extsi"
    return apply("arith.trunci" if bits_of(dtype) < bits_of(x.dtype) else extension, x, dtype=dtype)


def _before_widening(builder: Builder, value: Value, dtype: Any) -> tuple[Value, Any]:
    if op := value.made_by("fuse.reshape", "fuse.broadcast", "fuse.transpose", "fuse.slice"):
        source, narrow = _before_widening(builder, op.operands[0], dtype)
        return value if narrow == dtype else builder.tensor(op.name, [source], value.shape, **op.attributes), narrow
    op = value.made_by("fuse.convert" if dtype == torch.float32 else "", "arith.extsi", "arith.extui")
    if not op:
        return value, dtype
    candidates = [each for each, element in _ELEMENTS.items() if element == op.operands[0].element]
    return op.operands[0], candidates[-1 if op.name == "arith.extui" else 0]


def _aligned(operands: Sequence[Tensor]) -> tuple[list[list[Extent]], list[list[Axis]]]:
    """The axes of each dimension after broadcasting, and how each operand runs along all of them."""
    rank = max(operand.rank for operand in operands)
    padded = [((),) * (rank - operand.rank) + operand.dimensions for operand in operands]
    extents: list[list[Extent]] = []
    axes: list[list[Axis]] = [[] for _ in operands]
    for choices in zip(*padded, strict=True):
        stored = [each for each in choices if any(axis.dim is not None for axis in each)]
        extents.append([axis.extent for axis in (stored[0] if stored else max(choices, key=len))])
        if any([axis.extent for axis in each] != extents[-1] for each in stored):
            raise UnsupportedError("its operands were flattened from dynamic dimensions in different ways")
        for own, each in zip(axes, choices, strict=True):
            own += each if each in stored else [Axis(extent, None) for extent in extents[-1]]
    return extents, axes


def apply(name: str, first: Tensor, *others: Any, dtype: Any = None, **attributes: Any) -> Tensor:
    """An elementwise op, on only the axes that some operand varies along."""
    operands = [first, *map(first.constant, others)]
    extents, axes = _aligned(operands)
    # Operands that are all transposed alike stay so.
    orders = [[place for place, _ in sorted(_stored(own), key=lambda pair: pair[1])] for own in axes]
    order = max(orders, key=len)
    if any([place for place in order if place in own] != own for own in orders):
        order = sorted({place for own in orders for place in own})
    is_scalar = all(operand.value.is_scalar for operand in operands)
    values = [
        operand.value if is_scalar else operand.arranged([own[place] for place in order])
        for operand, own in zip(operands, axes, strict=True)
    ]
    dtype = dtype or first.dtype
    op = first.builder.op(name, values, Value(element_of(dtype), values[0].shape, is_scalar), **attributes)
    dims = (order.index(place) if place in order else None for place in range(len(axes[0])))
    dimensions = tuple(tuple(Axis(extent, next(dims)) for extent in each) for each in extents)
    return Tensor(first.builder, op.results[0], dtype, dimensions)


def _stored(axes: Sequence[Axis]) -> list[tuple[int, int]]:
    return [(place, axis.dim) for place, axis in enumerate(axes) if axis.dim is not None]
