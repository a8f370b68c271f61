import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from warpsmith._errors import CompileError

if TYPE_CHECKING:
    from warpsmith.frontend import Fused


def fuse(
    function: Callable[..., Any],
    *examples: Any,
    arch: str | Sequence[str] = "sm_90a",
    dynamic_shapes: Any = None,
    output: str | os.PathLike[str] | None = None,
) -> "Fused":
    """Compiles a PyTorch function, module or exported program into one kernel, for arguments like the examples.

    `dynamic_shapes` has one item for each argument, as in `torch.export`. The bundle is kept only if `output` is given.
    """
    if find_spec("torch") is None:
        raise CompileError("fuse needs PyTorch 2.11 or later")
    from warpsmith import frontend

    return frontend.fuse(function, examples, arch, dynamic_shapes, output)
