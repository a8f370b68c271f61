"""Registers ops with `torch.library`. It uses `define` and `impl`, which cost less per call than `custom_op`."""

import re
from collections.abc import Callable
from itertools import count
from typing import Any

import torch

from warpsmith._kernel import Argument, Kernel

_library = torch.library.Library("warpsmith", "FRAGMENT")


def define_op(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"warpsmith::{name}", fake, lib=_library)
    return getattr(torch.ops.warpsmith, name).default


def _parameter(index: int, argument: Argument) -> str:
    # Torch allows no required parameter after an optional one. The runtime names what is missing.
    if argument.role == "scalar":
        return f"{'float' if argument.dtype == 'f32' else 'SymInt'}? {argument.name}=None"
    return f"Tensor{f'(written{index}!)' if argument.role == 'output' else ''}? {argument.name}=None"


def define_kernel_op(kernel: Kernel) -> Any:
    stem = "kernel_" + re.sub(r"\W", "_", kernel.name, flags=re.ASCII)
    names = (f"{stem}_{number}" if number else stem for number in count())
    name = next(name for name in names if not hasattr(torch.ops.warpsmith, name))
    parameters = ", ".join(_parameter(index, argument) for index, argument in enumerate(kernel.arguments))
    # A kernel only writes into what it is given, so there is nothing for its fake to do.
    return define_op(name, f"({parameters}, *, bool pdl=True) -> ()", kernel.__call__, lambda *_, **__: None)
