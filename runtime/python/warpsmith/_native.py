"""The functions of binding.cpp."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm_ffi

from warpsmith._errors import ArgumentError, BundleError, DeviceError, Error, GroupError, NoGpuError, WrongGpuError

for _error in (Error, ArgumentError, BundleError, DeviceError, GroupError, NoGpuError, WrongGpuError):
    tvm_ffi.register_error(f"warpsmith.{_error.__name__}", _error)

_library = tvm_ffi.load_module(str(Path(__file__).parent / "lib" / "libwarpsmith_ffi.so"))
open_bundle = _library["open"]
close_bundle = _library["close"]
kernels = _library["kernels"]
describe = _library["describe"]
prepare = _library["prepare"]
launch = _library["launch"]
plan = _library["plan"]
shape = _library["shape"]
group_bytes = _library["groupBytes"]
group_create = _library["groupCreate"]
group_check = _library["groupCheck"]
group_reset = _library["groupReset"]
group_destroy = _library["groupDestroy"]


def results_of(function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """What a function passes to the callback that is its first argument."""
    results: list[Any] = []
    function(lambda *parts: results.extend(parts), *arguments)
    return tuple(results)


VERSION: str = results_of(_library["version"])[0]
