"""Ownership of the runtime's objects. Python's reference counts keep one alive while any thread is calling it."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from warpsmith._errors import ArgumentError, PicklingError

Self = TypeVar("Self")


class ProcessLocal:
    """Stands for something that exists once, in this process. As with a function, a copy is the same object."""

    def __copy__(self: Self) -> Self:
        return self

    def __deepcopy__(self: Self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        kind = type(self).__name__
        raise PicklingError(
            f"a {kind} cannot be pickled: it lives in this process, so load or make it again in the other"
        )


class GroupMember(ProcessLocal):
    """What a collective kernel needs of a `Workspace`."""

    _handle: int

    def _open_handle(self) -> int:
        if not self._handle:
            raise ArgumentError("the workspace has been closed")
        return self._handle


class Handle(ProcessLocal, int):
    """An address that keeps its `owner` alive. `release` is called on it once the last reference has gone."""

    owner: object = None
    release: Callable[[int], Any] | None = None

    # The driver may be gone by the time the interpreter ends.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.release is not None and not is_finalizing():
            self.release(int(self))


def owned(address: int, release: Callable[[int], Any]) -> Handle:
    handle = Handle(address)
    handle.release = release
    return handle


def part_of(owner: int, address: int) -> Handle:
    handle = Handle(address)
    handle.owner = owner
    return handle
