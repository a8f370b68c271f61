"""Loads bundles of kernels that were compiled ahead of time, and calls them on torch or NumPy tensors."""

from contextlib import suppress as _suppress

from warpsmith._bundle import Bundle, load
from warpsmith._compile import compile
from warpsmith._description import Argument, Launch, Plan, Variant
from warpsmith._errors import (
    ArgumentError,
    BundleError,
    CompileError,
    DeviceError,
    Error,
    GroupError,
    MissingKernelError,
    NoGpuError,
    PicklingError,
    WrongGpuError,
)
from warpsmith._fuse import fuse
from warpsmith._int4 import from_awq, from_gptq
from warpsmith._kernel import Kernel
from warpsmith._lookup import find, supports
from warpsmith._native import VERSION
from warpsmith._prepack import prepack
from warpsmith._workspace import Workspace

# An installed package has done this already, through its .pth file. A copy of this folder alone has no plug-ins.
with _suppress(ImportError):
    import _warpsmith_transformers  # noqa: F401

__version__ = VERSION
__all__ = [
    "Argument",
    "ArgumentError",
    "Bundle",
    "BundleError",
    "CompileError",
    "DeviceError",
    "Error",
    "GroupError",
    "Kernel",
    "Launch",
    "MissingKernelError",
    "NoGpuError",
    "PicklingError",
    "Plan",
    "Variant",
    "Workspace",
    "WrongGpuError",
    "compile",
    "find",
    "from_awq",
    "from_gptq",
    "fuse",
    "load",
    "prepack",
    "supports",
]
