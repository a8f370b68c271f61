"""Registers ops with `torch.library`. It uses `define` and `impl`, which cost less per call than `custom_op`."""

import keyword
import re
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import torch

from warpsmith._description import Argument
from warpsmith._launchable import Launchable

_library = torch.library.Library("warpsmith", "FRAGMENT")
# Functionalisation passes an op's arguments by keyword to functions that have these parameters. `pdl` is our option.
_TAKEN_NAMES = {"self", "mode", "ctx", "dispatch_key", "pdl"}


def define_op(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"warpsmith::{name}", fake, lib=_library)
    return getattr(torch.ops.warpsmith, name).default


def _is_usable(name: str) -> bool:
    """Whether a parameter of this name survives torch's schema parser, its generated code and its functionalisation."""
    if keyword.iskeyword(name) or name in _TAKEN_NAMES or name.startswith("_"):
        return False
    try:
        torch._C.parse_schema(f"op(Tensor {name}) -> ()")
    except RuntimeError:
        return False
    return True


def _parameter_names(kernel: Launchable) -> dict[str, str]:
    """What the op's schema calls each argument."""
    names = {argument.name: argument.name for argument in kernel.arguments}
    for name in names:
        if not _is_usable(name):
            others = (f"argument{'_' * length}{name}" for length in count(1))
            names[name] = next(other for other in others if other not in {*names, *names.values()})
    return names


def _parameter(index: int, argument: Argument, name: str) -> str:
    # Torch allows no required parameter after an optional one. The runtime names what is missing.
    if argument.role == "scalar":
        return f"{'float' if argument.dtype == 'f32' else 'SymInt'}? {name}=None"
    return f"Tensor{f'(written{index}!)' if argument.role == 'output' else ''}? {name}=None"


@cache
def op_name(kernel: Launchable) -> str:
    """Defines the kernel's op in `torch.ops.warpsmith`, once."""
    stem = "kernel_" + re.sub(r"\W", "_", kernel.name, flags=re.ASCII)
    candidates = (f"{stem}_{number}" if number else stem for number in count())
    name = next(name for name in candidates if not hasattr(torch.ops.warpsmith, name))
    names = _parameter_names(kernel)
    parameters = ", ".join(_parameter(index, each, names[each.name]) for index, each in enumerate(kernel.arguments))
    # A kernel only writes into what it is given, so there is nothing for its fake to do.
    define_op(name, f"({parameters}, *, bool pdl=True) -> ()", kernel.__call__, lambda *_, **__: None)
    return name


def kernel_op(kernel: Launchable) -> Any:
    """The op itself, or a function that calls it where some argument has another name in its schema."""
    op = getattr(torch.ops.warpsmith, op_name(kernel)).default
    # As in a direct call, `pdl` is the option.
    renamed = {name: other for name, other in _parameter_names(kernel).items() if name not in (other, "pdl")}

    def call(*arguments: Any, **keywords: Any) -> None:
        op(*arguments, **{renamed.get(name, name): value for name, value in keywords.items()})

    return call if renamed else op
