"""Gives the kernel its ports, and records which tensor of a call each one stands for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.convention import Binding, Convention, Path, Step
from warpsmith.frontend.ir import Builder, Extent, Port, Value, expression_of, row_rank, spell
from warpsmith.frontend.lookups import linear_index
from warpsmith.frontend.operators.complex_pairs import Complex, from_pairs
from warpsmith.frontend.operators.indexing import Subscript
from warpsmith.frontend.rows import merge_rows
from warpsmith.frontend.source import UnsupportedError, identifier, unused_name
from warpsmith.frontend.tensor import Tensor, element_of


def _port_shape(factors: layout.Factors) -> tuple[Extent, ...]:
    """As PyTorch has it, but for the dimensions of 1 before a dynamic one."""
    shape = [extent for each in factors for extent in each or [1]]
    rows = row_rank(shape)
    return (*(extent for extent in shape[:rows] if extent != 1), *shape[rows:]) or (1,)


def _stored_type(dtype: Any) -> Any:
    if dtype == torch.int16 or dtype.is_complex:
        raise UnsupportedError(f"a kernel cannot be passed {dtype}")
    return torch.uint8 if dtype == torch.bool else dtype


class Ports:
    """A `slot` is an index into the convention's slots."""

    def __init__(self, builder: Builder, convention: Convention) -> None:
        self._builder, self._convention = builder, convention
        convention.size_names = builder.symbol_names
        self._inputs: dict[int, Port] = {}
        self._views: dict[Port, tuple[int, Path]] = {}

    def name_size(self, size: Any, name: str | None) -> None:
        """Takes the size of an argument's dimension."""
        if isinstance(size, int):
            return
        (symbol,), names = size.free_symbols, self._builder.symbol_names
        if symbol not in names:
            spare = (each for each in chain("TSUV", (f"N{each}" for each in count())) if each not in names.values())
            names[symbol] = unused_name(identifier(name or next(spare)), set(names.values()))
        # A multiple of a size is that size and a static axis.
        atom = size if size.subs(symbol, 0) else symbol
        self._builder.sizes[atom] = layout.named_size(self._builder, atom)

    def read(self, slot: int) -> Tensor | Complex:
        tensor = self._convention.slots[slot]
        factors = [layout.factorise(self._builder, size) for size in tensor.shape]
        is_complex = tensor.dtype == torch.complex64
        stored = torch.float32 if is_complex else _stored_type(tensor.dtype)
        factors += [[2]] if is_complex else []
        self._inputs[slot] = port = self._add(tensor.name, Value(element_of(stored), _port_shape(factors)), slot)
        x = layout.wrap(self._builder, port.value, stored, factors)
        return from_pairs(None, x) if is_complex else x.to(tensor.dtype)

    def read_transposed(self, slot: int) -> Tensor:
        """The port of a column-major matrix is its transpose, whose rows are contiguous."""
        tensor = self._convention.slots[slot]
        stored, shape = _stored_type(tensor.dtype), tensor.shape[::-1]
        port = self._add(f"{tensor.name}_t", Value(element_of(stored), shape), slot, (Step("permute", (1, 0)),))
        x = layout.wrap(self._builder, port.value, stored, [[size] for size in shape])
        return layout.permute(x, [1, 0]).to(tensor.dtype)

    def write(self, slot: int, x: Tensor) -> None:
        dtype = self._convention.slots[slot].dtype
        stored = _stored_type(dtype)
        self._output(slot, layout.dense_as(x.to(dtype).to(stored), _port_shape(layout.factors_of(x))))

    def scatter(self, slot: int, path: Path, shape: Sequence[Any], given: Sequence[Tensor | None], x: Tensor) -> None:
        """`view[given] = x`, where `path` leads to a view of `shape`. The port has the indexed dimensions first."""
        builder, dtype, subscript = self._builder, self._convention.slots[slot].dtype, Subscript.of(shape, given)
        indexed = [shape[dim] for dim in subscript.order[: len(subscript.indices)]]
        index = linear_index(subscript.indices, indexed)
        x = subscript.arrange(x.to(dtype).to(_stored_type(dtype)), shape)
        index, x = (layout.flatten(each, 0, index.rank) for each in (index, x))
        rows = layout.factors_of(index)[0] or [1]
        rest = [extent for each in layout.factors_of(x)[1:] for extent in each or [1]]
        source = merge_rows(builder, layout.dense_as(x, [*rows, *rest]), len(rows))
        places = merge_rows(builder, layout.dense_as(index, [*rows, 1]), len(rows))
        pages = [
            size if isinstance(size, int) else builder.sizes.get(size) or builder.merged_size(size) for size in indexed
        ]
        if subscript.order != sorted(subscript.order):
            path = (*path, Step("permute", tuple(subscript.order)))
        self._output(slot, builder.tensor("fuse.scatter", [source, places], [*pages, *rest]), path)

    def bind(self) -> None:
        """Completes the convention, once the ports have their last shapes."""
        builder, convention = self._builder, self._convention
        for port, contents in builder.derived_ports.items():
            dtype = contents.dtype if isinstance(contents, torch.Tensor) else None
            self._views[port] = convention.add(port.name, dtype, value=contents), ()
        for port in builder.ports:
            slot, path = self._views[port]
            convention.bindings.append(Binding(port.name, slot, path, tuple(map(expression_of, port.value.shape))))
            if path:
                steps = "".join(f".{step.method}{spell(step.arguments, builder.symbol_names)}" for step in path)
                port.attributes["note"] = convention.slots[slot].name + steps

    def _output(self, slot: int, value: Value, path: Path = ()) -> None:
        slots, read = self._convention.slots, self._inputs.get(slot)
        slots[slot], name = replace(slots[slot], is_written=True), slots[slot].name
        if read and read.value.shape != value.shape:
            raise UnsupportedError(f"{name} is written with its dynamic dimensions flattened in another way")
        aliases = [read.name] if read else []
        self._add(f"{name}_out" if read else name, value, slot, path, is_output=True, may_alias=aliases)

    def _add(self, name: str, value: Value, slot: int, path: Path = (), **options: Any) -> Port:
        port = self._builder.port(name, value, signed=self._convention.slots[slot].dtype == torch.int8, **options)
        self._views[port] = slot, path
        return port
