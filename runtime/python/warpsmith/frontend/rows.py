"""Makes one dynamic dimension of the leading ones, from the inputs to the outputs.

The compiler deals rows out to blocks, and a row is what follows the last `?`. So a function of static shapes needs a
`?`, and a matmul of `[batch, sequence, hidden]` needs a single one. No `fuse` op merges dynamic dimensions, but a port
can be declared flat, and then every op between the ports that treats all rows alike is flat too.
"""

import math
from collections.abc import Sequence

from warpsmith.frontend.ir import Builder, Extent, Op, Size, Value, expression_of, is_static
from warpsmith.frontend.source import Origin

_MERGE, _SPLIT = "rows.merge", "rows.split"
# A longer row is worth more blocks than one.
_LONG_ROW = 16384


class MergeError(Exception):
    def __init__(self, needed_by: Origin, obstacle: Origin) -> None:
        super().__init__(f"it needs its leading dimensions as one, but {obstacle.line} tells them apart")
        self.needed_by = needed_by


def _rows(builder: Builder, extents: Sequence[Extent]) -> Size:
    if len(extents) == 1 and isinstance(extents[0], Size):
        return extents[0]
    return builder.merged_size(math.prod(map(expression_of, extents)))


def merge_rows(builder: Builder, value: Value, count: int, *, dynamic: bool = False) -> Value:
    """A placeholder for `value` with its first `count` dimensions as one, which `flatten_rows` removes."""
    if count == 1 and not (dynamic and isinstance(value.shape[0], int)):
        return value
    return builder.tensor(_MERGE, [value], [_rows(builder, value.shape[:count]), *value.shape[count:]], count=count)


def split_rows(builder: Builder, value: Value, extents: Sequence[Extent]) -> Value:
    """The inverse of `merge_rows`."""
    if tuple(extents) == value.shape[:1]:
        return value
    return builder.tensor(_SPLIT, [value], [*extents, *value.shape[1:]], count=len(extents))


def _carriers(op: Op, count: int) -> list[Value] | None:
    """The operands whose first `count` dimensions are those of the results. None if the op tells rows apart."""
    result, given, leading = op.results[0], op.attributes, list(range(count))
    if len(result.shape) < count or given.get("dim", count) < count or op.name in (_MERGE, "fuse.scatter"):
        return None
    match op.name:
        case "rows.split":
            return [] if given["count"] == count else None
        case "fuse.broadcast" if given["dims"][:count] != leading or op.operands[0].is_scalar:
            return [] if all(dim >= count for dim in given["dims"]) else None
        case "fuse.transpose" if given["dims"][:count] != leading:
            return None
        case "fuse.reshape" if op.operands[0].shape[:count] != result.shape[:count]:
            return None
        case "fuse.topk" | "fuse.take" | "fuse.scan" if len(result.shape) == count:
            return None
        case "fuse.gather":
            return op.operands[1:] if len(op.operands[1].shape) >= count else None
        case "fuse.matmul" | "fuse.scaled_matmul":
            return None
    return op.operands


class _Region:
    """All values that share their first `count` dimensions with a given one."""

    def __init__(self, builder: Builder, seed: Value, count: int) -> None:
        self._builder, self._count, self._extents = builder, count, seed.shape[:count]
        self.values: list[Value] = []
        self.obstacle: Op | None = None
        users: dict[Value, list[Op]] = {}
        for op in builder.ops:
            for operand in op.operands:
                users.setdefault(operand, []).append(op)
        # An output has the type of the input that it overwrites.
        values = {port.name: port.value for port in builder.ports}
        aliases = [
            (port.value, values[name]) for port in builder.ports for name in port.attributes.get("may_alias", ())
        ]
        pending, seen = [seed], {seed}
        while pending and not self.obstacle:
            self.values.append(value := pending.pop())
            reached = [each for op in (value.op, *users.get(value, ())) if op for each in self._across(op, value)]
            reached += [each for pair in aliases if value in pair for each in pair]
            pending += [each for each in dict.fromkeys(reached) if each not in seen]
            seen.update(reached)

    def _across(self, op: Op, value: Value) -> list[Value]:
        if op.name == _MERGE and op.attributes["count"] == self._count and op is not value.op:
            return []
        if op.name == "fuse.scatter" and self._count == 1 and op is not value.op:
            return op.operands
        carriers = _carriers(op, self._count)
        if carriers is None or (op is not value.op and carriers.count(value) != op.operands.count(value)):
            self.obstacle = op
        return [*(carriers or ()), *op.results]

    def flatten(self) -> None:
        rows, count, members = _rows(self._builder, self._extents), self._count, set(self.values)
        ports = {port.value for port in self._builder.ports}
        for op in dict.fromkeys(value.op for value in self.values if value.op):
            given = op.attributes
            if "dim" in given:
                given["dim"] += 1 - count
            if "dims" in given:
                kept = [0] if op.operands[0] in members else []
                given["dims"] = kept + [dim + 1 - count for dim in given["dims"] if dim >= count]
        for value in self.values:
            # A port's own batch of 1 becomes the rows.
            dropped = 1 if count == 0 and value in ports and value.shape[:1] == (1,) else count
            value.shape = (rows, *value.shape[dropped:])


def _erase_placeholders(builder: Builder) -> None:
    same: dict[Value, Value] = {}
    for op in builder.ops:
        op.operands = [same.get(each, each) for each in op.operands]
        if op.name in (_MERGE, _SPLIT) and op.operands[0].shape == op.results[0].shape:
            same[op.results[0]] = op.operands[0]
    for port in builder.ports:
        port.value = same.get(port.value, port.value)
    builder.erase_dead_ops()


def _row_counts(builder: Builder, value: Value) -> list[int]:
    """How many leading dimensions of a static output to try as its rows, best first."""
    widest = max(
        (extent for op in builder.ops for each in op.operands for extent in each.shape[-1:] if isinstance(extent, int)),
        default=0,
    )
    is_long = [
        math.prod(map(expression_of, value.shape[count:])) > _LONG_ROW for count in range(1, len(value.shape) - 1)
    ]
    return [*range(1 + sum(is_long), 0, -1), *([0] if widest > _LONG_ROW else [])]


def flatten_rows(builder: Builder) -> None:
    """Raises `MergeError` for a placeholder that cannot be removed."""
    while op := next((op for op in builder.ops if op.name in (_MERGE, _SPLIT)), None):
        region = _Region(builder, op.operands[0] if op.name == _MERGE else op.results[0], op.attributes["count"])
        if region.obstacle:
            raise MergeError(op.origin, region.obstacle.origin)
        region.flatten()
        _erase_placeholders(builder)
    inputs = {port.value for port in builder.ports if not port.is_output}
    for port in builder.ports:
        scatter = port.value.made_by("fuse.scatter")
        value = scatter.operands[0] if scatter else port.value
        if port.is_output and is_static(value.shape):
            regions = (_Region(builder, value, count) for count in _row_counts(builder, value))
            if found := next(
                (region for region in regions if not region.obstacle and inputs.intersection(region.values)), None
            ):
                found.flatten()
