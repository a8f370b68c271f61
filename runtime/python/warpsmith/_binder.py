"""Makes a function whose parameters are a kernel's arguments.

Python then matches keywords to positions itself, which is several times quicker than any loop over `**kwargs`.
"""

import builtins
from collections.abc import Callable, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from warpsmith._direct_call import first_fault

OPTIONS = {"workspace": None, "pdl": True, "variant": None, "stream": None, "sm_limit": None}

# Only the number of arguments goes into the source. Their names come from a bundle, and are put in afterwards.
_SOURCE = """
def call(self, /, {arguments} *extra, workspace, pdl, variant, stream, sm_limit, **unknown):
    if extra or unknown:
        self._refuse(extra, unknown)
    if workspace is None:
        workspace = self._default_workspace
    if fault := first_fault(workspace, {arguments}):
        self._refuse_tensor(*fault)
    try:
        return target(self._handle, workspace, pdl, variant, stream, sm_limit, {arguments})
    except BufferError:
        pass
    return target(*self._with_numpy_described(workspace, pdl, variant, stream, sm_limit, {arguments}))
"""


@cache
def _template(count: int) -> CodeType:
    source = _SOURCE.format(arguments="".join(f"argument{index}, " for index in range(count)))
    return next(code for code in compile(source, "<warpsmith>", "exec").co_consts if isinstance(code, CodeType))


def make_method(title: str, names: Sequence[str], target: Callable[..., Any]) -> FunctionType:
    """A method that passes (kernel, options..., arguments...) to `target`. What is left out is None."""
    template = _template(len(names))
    # An argument that is named like an option can still be given by position.
    visible = tuple(f"{name}_" if name in OPTIONS else name for name in names)
    variables = ("self", *visible, *template.co_varnames[1 + len(names) :])
    code = template.replace(co_varnames=variables, co_name=title)
    method = FunctionType(
        code, {"target": target, "first_fault": first_fault, "__builtins__": builtins}, title, (None,) * len(names)
    )
    method.__qualname__ = title
    method.__kwdefaults__ = dict(OPTIONS)
    return method
