"""Where in the user's code an operator was called, and what the code calls its result."""

import ast
import linecache
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import getitem
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from warpsmith._errors import CompileError

_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<eval_with_key>")
_FRAME = re.compile(r'File "(.+)", line (\d+), in ')


@dataclass(frozen=True)
class Line:
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def text(self) -> str:
        """Empty if the file cannot be read."""
        return linecache.getline(self.file, self.number).rstrip()

    @property
    def is_users(self) -> bool:
        return not self.file.startswith(_LIBRARIES)

    @property
    def column(self) -> int:
        return len(self.text) - len(self.text.lstrip()) + 1


@dataclass(frozen=True)
class Origin:
    line: Line
    operator: str = ""

    def error(self, reason: str) -> CompileError:
        message = ": ".join(filter(None, (str(self.line), self.operator, reason)))
        return CompileError(f"{message}\n    {self.line.text.strip()}" if self.line.text else message)


class UnsupportedError(Exception):
    """Why an operator cannot be translated. Whoever knows the operator's `Origin` reports it."""


def user_lines(frames: Iterable[tuple[FrameType, int]]) -> list[Line]:
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames]
    return [line for line in lines if line.is_users]


def stack_trace(lines: Sequence[Line]) -> list[str]:
    """As a node of an FX graph keeps it, outermost call first."""
    return [f'File "{line.file}", line {line.number}, in fused\n    {line.text.strip()}\n' for line in lines]


def calls_of(node: Any) -> list[Line]:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return [line for file, number in frames if (line := Line(file, int(number))).is_users]


def origin_of(node: Any, fallback: Line) -> Origin:
    """Names the operator as it was before its decomposition."""
    target = node.meta.get("original_aten") or node.target
    name = str(target.overloadpacket) if hasattr(target, "overloadpacket") else getattr(target, "__name__", "")
    return Origin((calls_of(node) or [fallback])[-1], name)


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"value_{name}".rstrip("_")


def unused_name(stem: str, taken: set[str]) -> str:
    """Adds it to `taken`."""
    name, number = stem, 1
    while name in taken:
        name, number = f"{stem}_{number}", number + 1
    taken.add(name)
    return name


@lru_cache(maxsize=16)
def _assignments(source: str) -> Mapping[int, tuple[int, list[str]]]:
    """For each line of an assignment, its first line and the names that it assigns."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return {}
    found = {}
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            names = [getattr(each, "id", "") for each in getattr(target, "elts", [target])]
            for number in range(statement.lineno, (statement.end_lineno or 0) + 1):
                found[number] = statement.lineno, names
    return found


def variable_names(nodes: Sequence[Any]) -> dict[Any, str]:
    """Names each node that outlives the assignment that made it. A caller's name wins over a callee's."""
    stacks = {node: calls_of(node) for node in nodes}
    files = {line.file for stack in stacks.values() for line in stack}
    assignments = {file: _assignments("".join(linecache.getlines(file))) for file in files}
    names = {}
    for depth in reversed(range(max(map(len, stacks.values()), default=0))):

        def statement(node: Any, depth: int = depth) -> tuple[Any, ...]:
            if depth >= len(stacks[node]):
                return (), None, (0, [])
            line = stacks[node][depth]
            return stacks[node][:depth], line.file, assignments[line.file].get(line.number, (0, []))

        for (_, _, (_, targets)), group in groupby(filter(stacks.get, nodes), statement):
            members = dict.fromkeys(group)
            results = [node for node in members if any(user not in members for user in node.users)]
            if len(targets) > 1 and all(node.target is getitem and node.args[1] < len(targets) for node in results):
                pairs = [(node, targets[node.args[1]]) for node in results]
            else:
                pairs = list(zip(reversed(results), reversed(targets), strict=False))
            names.update({node: identifier(name) for node, name in pairs if name.strip("_")})
    return names
