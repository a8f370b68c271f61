"""Runs PTX from another compiler on the simulator, with NumPy arrays for its memory."""

import contextlib
import ctypes
import re
from pathlib import Path

import numpy as np

LIBRARY = Path(__file__).parents[2] / "build" / "tests" / "libptx_launcher.so"
SM_COUNTS = {90: 132, 100: 148, 103: 148, 120: 188}
# CUtensorMapDataType, by the bytes of an element.
MAP_TYPES = {1: 0, 2: 1, 4: 2}
PADDED_NIBBLES = 14


class KernelError(Exception):
    pass


class _Launch(ctypes.Structure):
    _fields_ = (
        ("ptx", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", ctypes.c_uint32 * 3),
        ("threads", ctypes.c_uint32),
        ("cluster", ctypes.c_uint32),
        ("shared_bytes", ctypes.c_uint32),
    )


def _call(name, *arguments):
    function = getattr(ctypes.CDLL(LIBRARY), f"launcher_{name}")
    function.restype = ctypes.c_char_p
    if error := function(*arguments):
        raise KernelError(error.decode())


def _array(kind, values):
    return (kind * len(values))(*values)


class Card(contextlib.ExitStack):
    """A simulated GPU, for a `with` block. `waived` names the rules that it does not enforce."""

    def __init__(self, capability, waived=(), seed=0):
        super().__init__()
        _call("open", capability, SM_COUNTS[capability], ctypes.c_uint64(seed))
        self.callback(_call, "close")
        for rule in waived:
            _call("waive", rule.encode())

    def pointer(self, array):
        address = ctypes.c_void_p(array.ctypes.data)
        _call("share", address, ctypes.c_uint64(array.nbytes))
        self.callback(_call, "unshare", address)
        return address

    def tensor_map(self, array, box, swizzle_bytes, padded=False):
        """`box` is in NumPy's order. With `padded`, a byte holds two elements, and `box` counts those."""
        sizes = [*array.shape[:-1], array.shape[-1] * (2 if padded else 1)]
        encoded = (ctypes.c_uint64 * 16)()
        _call(
            "encode",
            encoded,
            PADDED_NIBBLES if padded else MAP_TYPES[array.itemsize],
            array.ndim,
            self.pointer(array),
            _array(ctypes.c_uint64, sizes[::-1]),
            _array(ctypes.c_uint64, array.strides[-2::-1]),
            _array(ctypes.c_uint32, box[::-1]),
            (swizzle_bytes // 32).bit_length(),
        )
        return encoded

    def run(self, ptx, arguments, grid, threads, shared_bytes, cluster=1):
        """Runs the first kernel of the module. An argument is an array or a ctypes value."""
        values = [self.pointer(each) if isinstance(each, np.ndarray) else each for each in arguments]
        addresses = _array(ctypes.c_void_p, [ctypes.addressof(value) for value in values])
        name = re.search(r"\.entry (\w+)", ptx)[1]
        launch = _Launch(ptx.encode(), name.encode(), addresses, (*grid, 1, 1)[:3], threads, cluster, shared_bytes)
        _call("launch", ctypes.byref(launch))
