"""Lets one function body serve as a call, as its fake for `torch.compile`, and as its test in `supports`."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from itertools import islice
from typing import Any, Literal, ParamSpec, TypeVar

import torch

from warpsmith._bundle import listeners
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

    def launcher(*key: Any, **named: Any) -> Callable[..., Any]:
        mode = _mode.get()
        if mode == "launch":
            return remembered(*key, **named)
        return remembered(*key, **named).plan if mode == "check" else lambda **_: None

    return launcher


def _in_mode(mode: Mode, body: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
    token = _mode.set(mode)
    try:
        return body(*arguments, **keywords)
    finally:
        _mode.reset(token)


def torch_op(
    *written: str, **former_names: str
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Registers the function as `torch.ops.warpsmith.LIBRARY_NAME`. It writes to the parameters named.

    With `old="new"`, a parameter that the library has renamed can still be given by its old keyword.
    """

    def register(body: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        library = body.__module__.removeprefix(f"{__package__}.").partition(".")[0]
        schema = torch.library.infer_schema(body, mutates_args=written)
        op = define_op(f"{library}_{body.__name__.lstrip('_')}", schema, body, partial(_in_mode, "fake", body))
        is_compiling = torch.compiler.is_compiling

        # An eager call skips the dispatcher, which would cost more than the launch.
        @wraps(body)
        def call(*arguments: Any, **keywords: Any) -> Result:
            for old, new in former_names.items() if keywords else ():
                if old in keywords and new not in keywords:
                    keywords[new] = keywords.pop(old)
            result: Result = op(*arguments, **keywords) if is_compiling() else body(*arguments, **keywords)
            return result

        return call

    return register


def _takes(call: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> bool:
    try:
        _in_mode("check", call, *arguments, **keywords)
    except Exception:  # An unknown keyword or a value of the wrong type is a call that we do not take, too.
        return False
    return True


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _takes_when_traced(call: Callable[..., Any], names: tuple[str, ...], lengths: tuple[int, ...], *flat: Any) -> bool:
    """Dynamo runs this on real tensors, but only those that are not inside a tuple. A length of -1 means no tuple."""
    rest = iter(flat)
    values = [next(rest) if length < 0 else tuple(islice(rest, length)) for length in lengths]
    by_position = len(values) - len(names)
    return _takes(call, values[:by_position], dict(zip(names, values[by_position:], strict=True)))


def supports(call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> bool:
    """Whether a loaded kernel would take this call, on its device. Nothing is launched, written or raised."""
    if not torch.compiler.is_compiling():
        return _takes(call, arguments, keywords)
    # It imports SymPy, which an eager caller should not wait for.
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    values = (*arguments, *keywords.values())
    lengths = tuple(len(value) if isinstance(value, (tuple, list)) else -1 for value in values)
    flat = [item for value, length in zip(values, lengths, strict=True) for item in (value if length >= 0 else [value])]
    # The answer may depend on a number's value, so the graph is specialised for it.
    flat = [guard_scalar(item) if isinstance(item, (int, float)) else item for item in flat]
    return bool(_takes_when_traced(call, tuple(keywords), lengths, *flat))
