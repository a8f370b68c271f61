"""Lets one function body serve as a call, as its fake for `torch.compile`, and as its test in `supports`."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, Literal, ParamSpec, TypeVar

import torch

from warpsmith._bundle import listeners
from warpsmith._errors import Error
from warpsmith._kernel import Kernel
from warpsmith._torch import define_op

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Mode = Literal["launch", "check", "fake"]

_mode: ContextVar[Mode] = ContextVar("mode", default="launch")


def is_launching() -> bool:
    """A body that writes to a tensor by itself must ask this first."""
    return _mode.get() == "launch"


def lookup(find_kernel: Callable[..., Kernel]) -> Callable[..., Callable[..., Any]]:
    """Remembers what a function of hashable values finds. Outside a real call, the result launches nothing."""
    remembered = cache(find_kernel)
    listeners.append(remembered.cache_clear)

    def launcher(*key: Any) -> Callable[..., Any]:
        mode = _mode.get()
        if mode == "launch":
            return remembered(*key)
        return remembered(*key).plan if mode == "check" else lambda **_: None

    return launcher


def _in_mode(mode: Mode, body: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
    token = _mode.set(mode)
    try:
        return body(*arguments, **keywords)
    finally:
        _mode.reset(token)


def torch_op(*written: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Registers the function as `torch.ops.warpsmith.LIBRARY_NAME`. It writes to the parameters named."""

    def register(body: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        name = f"{body.__module__.rpartition('.')[2]}_{body.__name__.lstrip('_')}"
        schema = torch.library.infer_schema(body, mutates_args=written)
        op: Callable[Parameters, Result] = define_op(name, schema, body, partial(_in_mode, "fake", body))
        is_compiling = torch.compiler.is_compiling

        # An eager call skips the dispatcher, which would cost more than the launch.
        @wraps(body)
        def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            return op(*arguments, **keywords) if is_compiling() else body(*arguments, **keywords)

        return call

    return register


def supports(call: Callable[Parameters, Any], /, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> bool:
    """Whether a loaded kernel would take this call, on its device. Nothing is launched or written."""
    try:
        _in_mode("check", call, *arguments, **keywords)
    except Error:
        return False
    return True
