from collections.abc import Iterable, Sequence

from warpsmith import _native
from warpsmith._arrays import parse_device
from warpsmith._errors import ArgumentError
from warpsmith._handle import GroupMember, owned
from warpsmith._kernel import Kernel

_LONGEST_TIMEOUT = 2_000_000


def _handles(kernels: Iterable[Kernel]) -> list[int]:
    return [kernel._handle for kernel in kernels]


class Workspace(GroupMember):
    """One rank's view of the symmetric memory that collective kernels run on. They take it as `workspace=`.

    `peers` is where each rank's `nbytes` are mapped in this process, and `multicast` their multicast address, or 0. The
    memory stays the caller's. Every rank must have made its workspace before any rank launches.
    """

    def __init__(
        self,
        kernels: Iterable[Kernel],
        *,
        rank: int,
        peers: Sequence[int],
        nbytes: int,
        max_tokens: int,
        multicast: int = 0,
        device: object = "cuda",
        timeout: float = 60.0,
        sm_limit: int = 0,
    ) -> None:
        if not 0 < timeout <= _LONGEST_TIMEOUT:
            raise ArgumentError(f"the timeout is {timeout} seconds, expected above 0 and up to {_LONGEST_TIMEOUT}")
        self.kernels = tuple(kernels)
        self.rank, self.world, self.max_tokens = rank, len(peers), max_tokens
        numbers = (*parse_device(device), rank, multicast, nbytes, max_tokens, max(round(1000 * timeout), 1), sm_limit)
        group = _native.group_create(*numbers, len(peers), *peers, *_handles(self.kernels))
        self._handle = owned(group, _native.group_destroy)

    @staticmethod
    def size(kernels: Iterable[Kernel], max_tokens: int) -> int:
        """The bytes that the kernels take at the start of each rank's memory. Tensors may lie in the rest."""
        return int(_native.group_bytes(max_tokens, *_handles(kernels)))

    def check(self) -> None:
        """Raises `GroupError` if a kernel of any rank has given up since the last reset. It waits for no stream."""
        _native.group_check(self._open_handle())

    def reset(self) -> None:
        """No rank may have a call under way, or start one until every rank has done this."""
        _native.group_reset(self._open_handle())

    def close(self) -> None:
        self._handle = 0
