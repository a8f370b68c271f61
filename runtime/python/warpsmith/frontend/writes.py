"""Finds the arguments that a function only scatters into, such as a KV cache.

After functionalisation `cache[0].view(-1, 8, 128)[slots] = k` is a chain of views, an `index_put`, and the inverses of
the views. This walks that chain back to the argument, so that the kernel writes the named rows and touches no others.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import sympy
import torch

from warpsmith.frontend.convention import Path, Step
from warpsmith.frontend.ir import is_static
from warpsmith.frontend.layout import SYMBOLIC, plain
from warpsmith.frontend.operators.registry import aten
from warpsmith.frontend.operators.shapes import RESHAPES, slice_start


@dataclass(frozen=True)
class Write:
    #: From the argument to the view that is scattered into.
    path: Path
    #: An `index_put`.
    node: Any


@dataclass(frozen=True)
class _Version:
    """A view of the argument, after some writes."""

    path: Path = ()
    #: Of the view before each step.
    shapes: tuple[tuple[Any, ...], ...] = ()
    writes: tuple[Write, ...] = ()

    def then(self, step: Step | None, shape: tuple[Any, ...]) -> "_Version":
        """A step that undoes the last one cancels it."""
        if step is None or step in (Step("view", shape), Step("permute", tuple(range(len(shape))))):
            return self
        if not self.path or not step.method == self.path[-1].method in ("view", "permute"):
            return replace(self, path=(*self.path, step), shapes=(*self.shapes, shape))
        if step.method == "permute":
            step = Step("permute", tuple(self.path[-1].arguments[dim] for dim in step.arguments))
        return replace(self, path=self.path[:-1], shapes=self.shapes[:-1]).then(step, self.shapes[-1])


def shape_of(node: Any) -> tuple[Any, ...]:
    return tuple(plain(size) for size in node.meta["val"].shape)


class _NotAScatterError(Exception):
    pass


def _range_step(whole: Any, part: Any, dim: int = 0, start: Any = None, _: Any = None, stride: int = 1) -> Step | None:
    """The `select` or `narrow` from one node to the other, or None if they are the same."""
    old, new = shape_of(whole), shape_of(part)
    if old == new:
        return None
    dim %= len(old)
    if not isinstance(start or 0, int) or stride != 1 or not is_static([old[dim]]):
        raise _NotAScatterError
    first = slice_start(old[dim], start)
    return Step("select", (dim, first)) if len(new) < len(old) else Step("narrow", (dim, first, new[dim]))


def _version(node: Any, argument: Any, known: dict[Any, _Version]) -> _Version:
    if node is argument:
        return _Version()
    if node not in known:
        if node.op != "call_function" or not node.args or not isinstance(node.args[0], torch.fx.Node):
            raise _NotAScatterError
        known[node] = _next_version(node, argument, known)
    return known[node]


def _next_version(node: Any, argument: Any, known: dict[Any, _Version]) -> _Version:
    source, *options = node.args
    if node.target == aten.index_put.default:
        is_mask = any(each is not None and each.meta["val"].dtype in (torch.bool, torch.uint8) for each in options[0])
        if not is_mask and not any(options[2:]):
            before = _version(source, argument, known)
            return replace(before, writes=(*before.writes, Write(before.path, node)))
    elif node.target in (aten.slice_scatter.default, aten.select_scatter.default, aten.copy.default):
        whole, part = _version(source, argument, known), _version(options[0], argument, known)
        step = None if node.target == aten.copy.default else _range_step(source, *options)
        if whole.then(step, shape_of(source)).path == part.path and part.writes[: len(whole.writes)] == whole.writes:
            return replace(whole, writes=part.writes)
    elif node.target in (aten.slice.Tensor, aten.select.int, aten.alias.default):
        return _version(source, argument, known).then(_range_step(source, node, *options), shape_of(source))
    elif node.target == aten.permute.default:
        step = Step("permute", tuple(dim % len(options[0]) for dim in options[0]))
        return _version(source, argument, known).then(step, shape_of(source))
    elif node.target in RESHAPES:
        return _version(source, argument, known).then(Step("view", shape_of(node)), shape_of(source))
    raise _NotAScatterError


def _are_apart(first: Write, second: Write) -> bool:
    """Whether their paths fork into separate ranges of one dimension."""
    for one, other in zip(first.path, second.path, strict=False):
        if one != other:
            if not {one.method, other.method} <= {"select", "narrow"}:
                return False
            (dim, start, length, *_), (other_dim, other_start, other_length, *_) = (
                (*each.arguments, 1) for each in (one, other)
            )
            return bool(dim == other_dim and (start + length <= other_start or other_start + other_length <= start))
    return False


def _scatters_into(argument: Any, result: Any) -> Sequence[Write]:
    """The writes that turn the argument into `result`. Empty unless they are scatters into separate parts of it."""
    try:
        version = _version(result, argument, {})
    except _NotAScatterError:
        return ()
    is_whole = not version.path and all(_are_apart(*pair) for pair in combinations(version.writes, 2))
    return version.writes if is_whole else ()


def _has_the_arguments_port(writes: Sequence[Write]) -> bool:
    indices, (rows, *rest) = writes[0].node.args[1], shape_of(writes[0].node)
    is_by_rows = len(indices) == 1 and isinstance(rows, int | sympy.Symbol) and is_static(rest)
    return len(writes) == 1 and not writes[0].path and is_by_rows


def _needed_for(roots: Iterable[Any]) -> set[Any]:
    """A size is known from the arguments' shapes, so it needs no tensor."""
    needed, pending = set(), list(roots)
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += [] if isinstance(node.meta.get("val"), SYMBOLIC) else node.all_input_nodes
    return needed


def plan_updates(updates: Mapping[Any, Any], results: Sequence[Any]) -> tuple[dict[Any, Sequence[Write]], set[Any]]:
    """Takes each written argument's last value. Returns the scatters, and all nodes that the kernel must compute.

    An argument that has no scatters is written whole.
    """
    scatters = {argument: writes for argument, node in updates.items() if (writes := _scatters_into(argument, node))}
    while True:
        puts = [write.node for writes in scatters.values() for write in writes]
        operands = [each for node in puts for each in (*filter(None, node.args[1]), node.args[2])]
        needed = _needed_for([*results, *operands, *(node for each, node in updates.items() if each not in scatters)])
        # The compiler orders the reads and writes of one tensor only if their ports are alike.
        unordered = [
            each for each, writes in scatters.items() if each in needed and not _has_the_arguments_port(writes)
        ]
        if not unordered:
            return scatters, needed
        del scatters[unordered[0]]
