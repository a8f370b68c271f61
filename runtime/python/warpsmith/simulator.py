"""Several ranks of a collective on the simulator, with no GPU.

Each `Stream` stands for one GPU. What is launched with `stream=` is put off until `synchronize`, and runs together.
The arrays of those calls must live until then.
"""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warpsmith._errors import DeviceError
from warpsmith._handle import ProcessLocal

_library = ctypes.CDLL(str(Path(__file__).parent / "lib" / "libwarpsmith.so.1"))
_library.warpsmith_last_error.restype = ctypes.c_char_p


def _call(name: str, *arguments: Any) -> None:
    words = (ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
    if getattr(_library, f"warpsmith_simulator_{name}")(*words) != 0:
        raise DeviceError(_library.warpsmith_last_error().decode())


def _make(owner: object, make: str, destroy: str, *arguments: Any) -> int:
    """A handle that is destroyed with its owner."""
    handle = ctypes.c_uint64()
    _call(make, *arguments, ctypes.byref(handle))
    weakref.finalize(owner, _call, destroy, handle.value).atexit = False
    return handle.value


def seed(number: int) -> None:
    """Restarts the scheduler's choices. The same seed and the same calls give the same run."""
    _call("seed", number)


def synchronize() -> None:
    _call("synchronize")


class Graph(ProcessLocal):
    """Made by `Stream.capture`."""

    def __init__(self, stream: "Stream") -> None:
        self._stream, self._handle = stream, 0

    def replay(self) -> None:
        _call("graph_launch", self._handle, self._stream.handle)


class Stream(ProcessLocal):
    """Give a call its `handle`. Destroying a stream or memory synchronises."""

    def __init__(self) -> None:
        self.handle = _make(self, "stream_create", "stream_destroy")

    @contextmanager
    def capture(self) -> Iterator[Graph]:
        graph = Graph(self)
        _call("capture_begin", self.handle)
        try:
            yield graph
        finally:
            graph._handle = _make(graph, "capture_end", "graph_destroy", self.handle)


class SymmetricMemory(ProcessLocal):
    """`nbytes` for each of `world` ranks, at the addresses `peers` and behind the address `multicast`."""

    def __init__(self, world: int, nbytes: int) -> None:
        self.nbytes = nbytes
        self.peers = [_make(self, "allocate", "free", nbytes) for _ in range(world)]
        self.multicast = _make(self, "multicast", "free", (ctypes.c_uint64 * world)(*self.peers), world, nbytes)

    def buffer(self, rank: int) -> "ctypes.Array[ctypes.c_uint8]":
        """One rank's bytes, as for `numpy.frombuffer`. It keeps the memory alive."""
        view = (ctypes.c_uint8 * self.nbytes).from_address(self.peers[rank])
        vars(view)["memory"] = self
        return view
