"""What differs between torch and NumPy. Neither is imported until one of its tensors turns up."""

import ctypes
import re
import sys
from collections.abc import Sequence
from typing import Any

from warpsmith._errors import ArgumentError

# What torch and NumPy call the types of our outputs. The rest are bytes.
_LIBRARY_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
}
_DLPACK_CODES_BY_NAME = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}
_DLPACK_CODES_BY_KIND = {"i": 0, "u": 1, "f": 2, "b": 6}
CPU, CUDA = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_numpy(value: object) -> bool:
    return _is_instance(value, "numpy", "ndarray")


def is_torch(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def describe_numpy(array: Any, name: str, *, written: bool) -> ctypes.c_void_p:
    """A DLTensor for the array, also where NumPy would refuse to make one: ml_dtypes types, and read-only inputs."""
    dtype = array.dtype
    code = _DLPACK_CODES_BY_NAME.get(dtype.name)
    if code is None and dtype.isbuiltin != 2:
        code = _DLPACK_CODES_BY_KIND.get(dtype.kind)
    if code is None or not dtype.isnative:
        raise ArgumentError(
            f"{name} has type {dtype}, which no kernel takes (4- and 6-bit values come packed in uint8)"
        )
    if written and not array.flags.writeable:
        raise ArgumentError(f"{name} is written, but its array is read-only")
    if any(stride % dtype.itemsize for stride in array.strides):
        raise ArgumentError(f"{name} has strides of {array.strides} bytes, which are not whole elements")
    sizes = ctypes.c_int64 * array.ndim
    strides = sizes(*(stride // dtype.itemsize for stride in array.strides))
    tensor = _DLTensor(
        array.ctypes.data, (CPU, 0), array.ndim, code, 8 * dtype.itemsize, 1, sizes(*array.shape), strides
    )
    return ctypes.cast(ctypes.pointer(tensor), ctypes.c_void_p)


def describe_absent(shape: Sequence[int], dtype: str, device: tuple[int, int], address: int) -> ctypes.c_void_p:
    """A DLTensor for a compact, aligned tensor that is never read. `dtype` is a spec's name."""
    name = _LIBRARY_NAMES.get(dtype, "uint8")
    code = _DLPACK_CODES_BY_NAME.get(name, _DLPACK_CODES_BY_KIND.get(name[0]))
    bits = int(re.findall(r"\d+", name)[0])
    sizes = (ctypes.c_int64 * len(shape))(*shape)
    tensor = _DLTensor(address, device, len(shape), code, bits, 1, sizes)
    return ctypes.cast(ctypes.pointer(tensor), ctypes.c_void_p)


def spec_type(dtype: object) -> str:
    """What a spec calls a torch or NumPy type."""
    name = str(dtype).removeprefix("torch.")
    return next((ours for ours, theirs in _LIBRARY_NAMES.items() if theirs == name), name)


def empty_beside(example: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """A new tensor from the library of `example`, on its device."""
    name = _LIBRARY_NAMES.get(dtype, "uint8")
    if is_torch(example):
        return example.new_empty(shape, dtype=getattr(sys.modules["torch"], name))
    numpy = sys.modules["numpy"]
    if name in _DLPACK_CODES_BY_NAME:
        import ml_dtypes

        return numpy.empty(shape, getattr(ml_dtypes, name))
    return numpy.empty(shape, name)


def parse_device(device: object) -> tuple[int, int]:
    """The DLPack type and index of "sim", "cpu", "cuda", "cuda:N" or a torch device."""
    kind, _, index = str(device).partition(":")
    if kind not in ("sim", "cpu", "cuda") or not (index or "0").isdecimal():
        raise ArgumentError(f'the device is "{device}", expected sim, cuda or cuda:N')
    if kind == "cuda" and not index and sys.modules.get("torch") and sys.modules["torch"].cuda.is_initialized():
        return CUDA, sys.modules["torch"].cuda.current_device()
    return (CUDA if kind == "cuda" else CPU), int(index or 0)
