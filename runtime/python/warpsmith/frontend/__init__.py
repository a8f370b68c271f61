"""Compiles PyTorch functions. Importing this imports torch, so `warpsmith.fuse` does so on its first call."""

import inspect
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from warpsmith._compile import compile
from warpsmith._errors import ArgumentError
from warpsmith.frontend import tracing
from warpsmith.frontend.convention import Convention
from warpsmith.frontend.fused import Fused
from warpsmith.frontend.source import Line, identifier, user_lines
from warpsmith.frontend.translate import Names, translate

__all__ = ["Fused", "fuse", "to_mlir"]

# Exporting and decomposing switch modes of torch that the whole process shares.
_TRACING = threading.RLock()


def _definition(function: Any, caller: Line) -> Line:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    line = code and Line(code.co_filename, code.co_firstlineno)
    return line if line and line.is_users else caller


def _translate(function: Any, examples: tuple[Any, ...], dynamic_shapes: Any) -> tuple[str, Convention]:
    caller = (user_lines(traceback.walk_stack(sys._getframe())) or [Line("<unknown>", 0)])[0]
    if isinstance(function, torch.export.ExportedProgram):
        if examples or dynamic_shapes is not None:
            raise ArgumentError("an exported program has its own examples and dynamic shapes")
        return translate(function, Names("fused", caller))
    if not callable(function) or not any(isinstance(each, torch.Tensor) for each in pytree.tree_leaves(examples)):
        raise ArgumentError("fuse takes a function, and then examples of its arguments, which include a torch tensor")
    parameters = tracing.parameter_names(function, len(examples))
    shapes = tracing.shapes_by_position(dynamic_shapes, parameters)
    paths = [path for path, _ in pytree.tree_flatten_with_path(examples)[0]]
    names = Names(
        kernel=identifier(getattr(function, "__name__", type(function).__name__)),
        definition=_definition(function, caller),
        arguments=[parameters[path[0].idx] + pytree.keystr(path[1:]) for path in paths],
        dims=[
            {dim: getattr(each, "root", each).__name__ for dim, each in dims.items() if hasattr(each, "__name__")}
            for dims in tracing.dims_by_leaf(examples, shapes)
        ],
    )
    return translate(tracing.export(function, examples, shapes, names.definition), names)


def to_mlir(function: Callable[..., Any], *examples: Any, dynamic_shapes: Any = None) -> str:
    """The IR that `warpsmith.fuse` would compile. It needs no compiler."""
    with _TRACING:
        return _translate(function, examples, dynamic_shapes)[0]


def fuse(
    function: Callable[..., Any],
    examples: tuple[Any, ...],
    arch: str | Sequence[str],
    dynamic_shapes: Any,
    output: str | os.PathLike[str] | None,
) -> Fused:
    with _TRACING:
        mlir, convention = _translate(function, examples, dynamic_shapes)
    with tempfile.TemporaryDirectory(prefix="warpsmith-") as folder:
        source = Path(folder, "fused.mlir")
        source.write_text(mlir)
        (kernel,) = compile(source, arch, output).values()
    return Fused(kernel, mlir, convention, tracing.signature_of(function) if examples else None)
