"""Translates an exported program into one kernel."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import getitem
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from warpsmith.frontend.convention import Convention
from warpsmith.frontend.ir import Builder
from warpsmith.frontend.layout import SYMBOLIC, plain
from warpsmith.frontend.operators import Call, lowering_of
from warpsmith.frontend.operators.complex_pairs import Complex, lower_complex
from warpsmith.frontend.operators.registry import aten
from warpsmith.frontend.operators.shapes import literal
from warpsmith.frontend.ports import Ports
from warpsmith.frontend.printer import print_kernel
from warpsmith.frontend.rows import MergeError, flatten_rows
from warpsmith.frontend.source import Line, Origin, UnsupportedError, identifier, origin_of, variable_names
from warpsmith.frontend.tensor import Tensor
from warpsmith.frontend.tracing import DEPENDS_ON_DATA, decompose, guards_of, is_column_major
from warpsmith.frontend.writes import plan_updates, shape_of

# A literal tensor with more elements is an input.
_LARGEST_LITERAL = 64


@dataclass(frozen=True)
class Names:
    """What the user calls things, as far as the exported program does not say."""

    kernel: str
    definition: Line
    #: Of each leaf of the arguments.
    arguments: Sequence[str] = ()
    #: For each leaf, the names of its dynamic dimensions.
    dims: Sequence[Mapping[int, str]] = ()


def _is_tensor(node: Any) -> bool:
    return isinstance(node, torch.fx.Node) and isinstance(node.meta.get("val"), torch.Tensor)


class _Translation:
    def __init__(self, program: Any, names: Names, literals: Collection[str], unmerged: Collection[Origin]) -> None:
        """`literals` names the placeholders of tensors that the function spells out, as in `torch.tensor([1, 2])`."""
        self._program, self._names, self._literals = program, names, literals
        self._variables = variable_names(list(program.graph.nodes))
        self._definition = Origin(names.definition)
        self.builder = Builder(self._definition, unmerged)
        self.convention = Convention(program.call_spec.in_spec, program.call_spec.out_spec)
        self._ports = Ports(self.builder, self.convention)
        #: None for a tensor with no elements.
        self._values: dict[Any, Any] = {}
        self._slots: dict[Any, int] = {}

    def run(self) -> None:
        graph, signature = self._program.graph, self._program.graph_signature
        for node in graph.nodes:
            self._check_effects(node)
        inputs = dict(zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True))
        self._declare_arguments([node for node, spec in inputs.items() if spec.kind == InputKind.USER_INPUT])
        self._declare_constants({node: spec.target for node, spec in inputs.items() if node not in self._slots})
        outputs = list(zip(graph.output_node().args[0], signature.output_specs, strict=True))
        results = [node for node, spec in outputs if spec.kind == OutputKind.USER_OUTPUT]
        by_name = {spec.target or node.name: node for node, spec in inputs.items()}
        updates = {by_name[spec.target]: node for node, spec in outputs if spec.target in by_name}
        declared = dict(self._slots)
        # Like eager, a call returns the argument itself where the function does.
        self._slots |= {node: declared[argument] for argument, node in updates.items()}
        scatters, needed = plan_updates(
            updates, [node for node in results if _is_tensor(node) and node not in self._slots]
        )

        for node, slot in declared.items():
            if node in needed or (slot < self.convention.argument_count and node not in updates):
                with self._at(node):
                    self._values[node] = self._read(node, slot, is_written=node in updates)
        for node in graph.nodes:
            if node in needed and node.op != "placeholder":
                with self._at(node):
                    self._values[node] = self._lower(node)
        for argument, node in updates.items():
            for write in scatters.get(argument, ()):
                with self._at(write.node):
                    given, source = self._operands(write.node.args[1:3])
                    self._ports.scatter(declared[argument], write.path, shape_of(write.node), given, source)
            if argument not in scatters:
                self._write(declared[argument], node)
        self._return(results)
        if not any(port.is_output for port in self.builder.ports):
            raise self._definition.error("the function computes no tensor, and writes to none of its arguments")
        self.builder.erase_dead_ops()
        flatten_rows(self.builder)
        self._ports.bind()

    @contextmanager
    def _at(self, node: Any) -> Iterator[None]:
        """Ops and errors get the node's place in the user's code."""
        is_input = node.op == "placeholder"
        self.builder.origin = self._definition if is_input else origin_of(node, self._definition.line)
        try:
            yield
        except UnsupportedError as error:
            subject = f"{self.convention.slots[self._slots[node]].name}: " if is_input else ""
            raise self.builder.origin.error(f"{subject}{error}") from None

    def _check_effects(self, node: Any) -> None:
        """Refuses what reads a tensor on the host, used or not, and keeps what the graph asserts of sizes."""
        if node.op != "call_function":
            return
        higher, origin = torch.ops.higher_order, origin_of(node, self._definition.line)
        if node.meta.get("unbacked_bindings") or node.target in (
            higher.cond,
            higher.while_loop,
            aten._local_scalar_dense.default,
        ):
            raise origin.error(DEPENDS_ON_DATA)
        if node.target == higher.with_effects:
            raise origin.error(f"this operator cannot be fused, as it needs {node.args[1]}")
        if node.target == aten._assert_scalar.default and isinstance(node.args[0], torch.fx.Node):
            self.convention.conditions.append(plain(node.args[0].meta["val"]))

    def _declare_arguments(self, nodes: Sequence[Any]) -> None:
        names, convention = self._names, self.convention
        convention.argument_count = len(nodes)
        for index, node in enumerate(nodes):
            name, example = identifier(names.arguments[index] if names.arguments else node.name), node.meta["val"]
            if not _is_tensor(node):
                self._slots[node] = convention.add(name, value=plain(example))
                if isinstance(example, torch.SymInt):
                    self._ports.name_size(plain(example), name)
                continue
            self._slots[node] = convention.add(name, example.dtype, shape_of(node))
            with self._at(node):
                for dim, size in enumerate(shape_of(node)):
                    self._ports.name_size(size, names.dims[index].get(dim) if names.dims else None)
        for symbol, bounds in self._program.range_constraints.items():
            # torch.export assumes sizes of at least 2, and its graphs hold for 0 and 1 as well.
            convention.conditions += [symbol >= bounds.lower] if bounds.lower > 2 and symbol.is_Symbol else []
            convention.conditions += [symbol <= bounds.upper] if bounds.upper.is_Integer else []

    def _declare_constants(self, targets: Mapping[Any, str]) -> None:
        stored = {**self._program.state_dict, **self._program.constants}
        for node in filter(_is_tensor, targets):
            name = identifier(targets[node].removeprefix("owner.").replace("lifted_tensor", "constant"))
            self._slots[node] = self.convention.add(name, node.meta["val"].dtype, shape_of(node), stored[targets[node]])

    def _read(self, node: Any, index: int, *, is_written: bool) -> Any:
        slot = self.convention.slots[index]
        if slot.dtype is None:
            return slot.value
        if node.name in self._literals and 0 < slot.value.numel() <= _LARGEST_LITERAL:
            return literal(Call(self.builder, slot.dtype, list(slot.shape)), slot.value)
        if is_column_major(node.meta["val"]) and not is_written:
            return self._ports.read_transposed(index)
        return self._ports.read(index)

    def _operands(self, arguments: Any) -> Any:
        def value_of(node: Any) -> Any:
            if self._values[node] is None:
                raise UnsupportedError("a tensor has no elements")
            return self._values[node]

        return torch.fx.node.map_arg(arguments, value_of)

    def _lower(self, node: Any) -> Any:
        example = node.meta.get("val")
        if isinstance(example, SYMBOLIC | int | float):
            return plain(example)
        if node.target is getitem:
            value = self._values[node.args[0]][node.args[1]]
        else:
            value = self._call(node, example[0] if isinstance(example, Sequence) else example)
        if isinstance(value, Tensor) and not value.value.name:
            value.value.name = self._variables.get(node, "")
        return value

    def _call(self, node: Any, example: Any) -> Any:
        lowering = lowering_of(node.target)
        is_complex = any(isinstance(self._values[each], Complex) for each in node.all_input_nodes)
        if not lowering and not is_complex:
            inner = "" if str(node.target).startswith(self.builder.origin.operator) else f", as it needs {node.target}"
            raise UnsupportedError(f"this operator cannot be fused{inner}")
        if 0 in map(plain, example.shape) and node.target != aten.split_with_sizes.default:
            return None
        arguments = node.args
        # RoPE code joins the part beyond the rotary dimension back on, even if it is empty.
        if node.target == aten.cat.default:
            arguments = [each for each in arguments[0] if self._values[each] is not None], *arguments[1:]
        arguments, options = self._operands((arguments, node.kwargs))
        call = Call(self.builder, example.dtype, [plain(size) for size in example.shape])
        if lowering and not is_complex:
            return lowering(call, *arguments, **options)
        return lower_complex(node.target, lowering, call, arguments, options)

    def _write(self, slot: int, node: Any) -> None:
        with self._at(node):
            self._ports.write(slot, self._operands(node))

    def _return(self, results: Sequence[Any]) -> None:
        convention, structure = self.convention, self.convention.result_structure
        keys = structure.context if structure.type is dict and len(structure.context) == len(results) else ()
        for index, node in enumerate(results):
            if not _is_tensor(node):
                value = plain(node.meta["val"]) if isinstance(node, torch.fx.Node) else node
                convention.results.append(convention.add("", value=value))
                continue
            if node not in self._slots:
                name = identifier(str(keys[index])) if keys else self._variables.get(node, "out")
                self._slots[node] = convention.add(name, node.meta["val"].dtype, shape_of(node))
                self._write(self._slots[node], node)
            convention.results.append(self._slots[node])


def translate(program: Any, names: Names) -> tuple[str, Convention]:
    """The kernel as text, and how to call it."""
    literals = {
        node.name
        for node in program.graph.find_nodes(op="placeholder")
        if node.users and all(user.target == aten.lift_fresh_copy.default for user in node.users)
    }
    guards = guards_of(program)
    program = decompose(program, names.definition)
    unmerged: set[Origin] = set()
    while True:
        translation = _Translation(program, names, literals, unmerged)
        try:
            translation.run()
            translation.convention.conditions += guards
            return print_kernel(names.kernel, translation.builder, Origin(names.definition)), translation.convention
        except MergeError as error:
            # A product can do without. Anything else fails again.
            if error.needed_by in unmerged:
                raise error.needed_by.error(str(error)) from None
            unmerged.add(error.needed_by)
