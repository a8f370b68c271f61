"""A `fuse.kernel` in memory, and a builder of its ops."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from warpsmith.frontend.source import Origin, unused_name


@dataclass(frozen=True)
class Size:
    """A size that is given at launch."""

    #: As `dims` spells it.
    name: str
    #: In SymPy, over the exported program's symbols.
    expression: Any


Extent = int | Size
Shape = tuple[Extent, ...]


def expression_of(extent: Extent) -> Any:
    return extent.expression if isinstance(extent, Size) else extent


def spell(expression: Any, names: Mapping[Any, str]) -> str:
    """Takes a tuple too."""
    return str(sympy.sympify(expression).xreplace({symbol: sympy.Symbol(name) for symbol, name in names.items()}))


def is_static(shape: Sequence[object]) -> bool:
    return all(isinstance(extent, int) for extent in shape)


def row_rank(shape: Sequence[Extent]) -> int:
    """The dimensions up to the last dynamic one, which `fuse.reshape` keeps."""
    return max((dim + 1 for dim, extent in enumerate(shape) if isinstance(extent, Size)), default=0)


@dataclass(eq=False)
class Value:
    element: str
    shape: Shape
    #: A scalar is no tensor, not even one of rank 0.
    is_scalar: bool = False
    op: Op | None = None
    name: str = ""

    def made_by(self, *names: str) -> Op | None:
        return self.op if self.op and self.op.name in names else None


@dataclass(eq=False)
class Op:
    name: str
    operands: list[Value]
    attributes: dict[str, Any]
    origin: Origin
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Port:
    name: str
    value: Value
    is_output: bool
    attributes: dict[str, Any] = field(default_factory=dict)


class Builder:
    """Makes equal ops only once."""

    def __init__(self, origin: Origin, unmerged: Collection[Origin] = ()) -> None:
        """`unmerged` are the operators for which `flatten_rows` has failed in an earlier attempt."""
        self._unmerged = unmerged
        #: Of the ops that are made next.
        self.origin = origin
        self.ops: list[Op] = []
        self.ports: list[Port] = []
        #: Of the exported program's symbols.
        self.symbol_names: dict[Any, str] = {}
        #: The dynamic dimensions of the arguments, by their expressions.
        self.sizes: dict[Any, Size] = {}
        self._merged_sizes: dict[Any, Size] = {}
        #: Inputs that the function does not have, and what each holds: an expression of sizes, or a tensor.
        self.derived_ports: dict[Port, Any] = {}
        self._made: dict[tuple[Any, ...], Op] = {}
        self._stage_names: set[str] = set()
        self._port_names = {"workspace", "pdl", "variant", "stream", "sm_limit"}

    def may_merge_rows(self) -> bool:
        return self.origin not in self._unmerged

    def port(self, name: str, value: Value, *, is_output: bool = False, **attributes: Any) -> Port:
        self.ports.append(Port(unused_name(name, self._port_names), value, is_output, attributes))
        return self.ports[-1]

    def merged_size(self, expression: Any) -> Size:
        """One dimension in place of several, which its ports are the only ones to have."""
        taken = {*self.symbol_names.values(), *(each.name for each in self._merged_sizes.values())}
        return self._merged_sizes.setdefault(expression, Size(unused_name("rows", taken), expression))

    def size_value(self, expression: Any, element: str) -> Value:
        spelling = spell(expression, self.symbol_names)
        name = f"size_{spelling}" if spelling.isidentifier() else "size"
        return self._derived(name, spelling, Value(element, (), is_scalar=True), expression)

    def row_numbers(self, count: int) -> Value:
        """0 to `count` - 1, along a dynamic dimension."""
        numbers = torch.arange(count, dtype=torch.int32, device="cpu")
        return self._derived("row_numbers", f"arange({count})", Value("i32", (self.merged_size(count),)), numbers)

    def _derived(self, name: str, note: str, value: Value, contents: Any) -> Value:
        known = (port for port in self.derived_ports if port.attributes["note"] == note)
        if not (port := next(known, None)):
            self.derived_ports[port := self.port(name, value, note=note)] = contents
        return port.value

    def op(self, name: str, operands: Sequence[Value], *results: Value, **attributes: Any) -> Op:
        types = [(result.element, result.shape, result.is_scalar) for result in results]
        key = (name, repr(attributes), *operands, *types)
        if key not in self._made:
            self._made[key] = op = Op(name, list(operands), attributes, self.origin, list(results))
            for result in results:
                result.op = op
            self.ops.append(op)
        return self._made[key]

    def tensor(self, name: str, operands: Sequence[Value], shape: Sequence[Extent], **attributes: Any) -> Value:
        """An op whose result has the element type of its first operand."""
        return self.op(name, operands, Value(operands[0].element, tuple(shape)), **attributes).results[0]

    def broadcast(self, source: Value, dims: Sequence[int], shape: Sequence[Extent]) -> Value:
        if len(dims) == len(shape) and not source.is_scalar:
            return source
        if inner := source.made_by("fuse.broadcast"):
            source, dims = inner.operands[0], [dims[dim] for dim in inner.attributes["dims"]]
        return self.tensor("fuse.broadcast", [source], shape, dims=list(dims))

    def reshape(self, source: Value, shape: Sequence[Extent]) -> Value:
        if inner := source.made_by("fuse.reshape"):
            source = inner.operands[0]
        if (inner := source.made_by("fuse.broadcast")) and not inner.attributes["dims"]:
            return self.broadcast(inner.operands[0], [], shape)
        return source if source.shape == tuple(shape) else self.tensor("fuse.reshape", [source], shape)

    def transpose(self, source: Value, dims: Sequence[int]) -> Value:
        if inner := source.made_by("fuse.transpose"):
            source, dims = inner.operands[0], [inner.attributes["dims"][dim] for dim in dims]
        if list(dims) == sorted(dims):
            return source
        return self.tensor("fuse.transpose", [source], [source.shape[dim] for dim in dims], dims=list(dims))

    def stage(self, stem: str, source: Value) -> Value:
        return self.tensor("fuse.stage", [source], source.shape, label=unused_name(stem, self._stage_names))

    def erase_dead_ops(self) -> None:
        live = {port.value for port in self.ports if port.is_output}
        for op in reversed(self.ops):
            if live.intersection(op.results):
                live.update(op.operands)
        self.ops = [op for op in self.ops if live.intersection(op.results)]
        unread = [port for port in self.derived_ports if port.value not in live]
        self.ports = [port for port in self.ports if port not in unread]
