"""Collective kernels on a `torch.distributed` process group."""

import math
import socket
import warnings
import weakref
from collections.abc import Iterable
from itertools import count
from typing import Any

import torch
import torch.distributed as dist

from warpsmith._errors import ArgumentError
from warpsmith._handle import ProcessLocal
from warpsmith._kernel import Kernel
from warpsmith._lookup import find
from warpsmith._workspace import Workspace

__all__ = ["Group"]

_ALIGNMENT = 256
_PROBE = 0x5A5A0000
_NORM_KEYS = ("hidden", "dtype", "weight_offset", "quantize")
_numbers = count()
# A traced torch op can carry a name, but not an object.
groups_by_name: "weakref.WeakValueDictionary[str, Group]" = weakref.WeakValueDictionary()


class Group(ProcessLocal):
    """The workspace of some kernels, in symmetric memory. Every rank makes it together, with the same arguments.

    `spare_bytes` is room for `empty`. Where the ranks have no symmetric memory it warns, and `launch` uses the process
    group's all-reduce and a loaded `add_rmsnorm` instead. `symmetric` says whether to try: by default, on one host.
    """

    def __init__(
        self,
        kernels: Iterable[Kernel],
        process_group: Any = None,
        *,
        max_tokens: int,
        spare_bytes: int = 0,
        timeout: float = 60.0,
        device: Any = "cuda",
        symmetric: bool | None = None,
    ) -> None:
        self.kernels, self.process_group = tuple(kernels), process_group or dist.group.WORLD
        self.rank, self.world = dist.get_rank(self.process_group), dist.get_world_size(self.process_group)
        self.device = torch.empty(0, device=device).device
        #: "multimem", "peer" or "fallback": the best that the ranks can do.
        self.transport = "fallback"
        #: For calling a kernel directly. None with the fallback.
        self.workspace: Workspace | None = None
        self._used = Workspace.size(self.kernels, max_tokens)
        self._nbytes = self._used + spare_bytes
        self._check_agreement(max_tokens)
        if reason := self._obstacle(symmetric) or self._connect(max_tokens, timeout):
            self._norms = {kernel: _norm_of(kernel, self.device, reason) for kernel in self.kernels}
            backend = dist.get_backend(self.process_group)
            warnings.warn(f"warpsmith: {reason}, so {backend}'s all-reduce and a separate norm are used", stacklevel=2)
        self.name = f"group {next(_numbers)}"
        groups_by_name[self.name] = self

    def launch(self, kernel: Kernel, /, **arguments: Any) -> None:
        """Every rank makes the same calls in the same order, one after the other."""
        if self.workspace is not None:
            kernel(**arguments, workspace=self.workspace)
        elif kernel in self._norms:
            self._fall_back(kernel, **arguments)
        else:
            raise ArgumentError(f'the group was not made for kernel "{kernel.name}"')

    def empty(self, *shape: int, dtype: torch.dtype) -> torch.Tensor:
        """A tensor that kernels use without a copy. Every rank must ask for the same ones in the same order."""
        nbytes, left = math.prod(shape) * dtype.itemsize, max(self._nbytes - self._used, 0)
        if not 0 <= nbytes <= left:
            raise ArgumentError(f"a tensor of {nbytes} bytes does not fit the {left} that are left of spare_bytes")
        start, self._used = self._used, self._used + nbytes + -nbytes % _ALIGNMENT
        if self.workspace is None:
            return torch.empty(shape, dtype=dtype, device=self.device)
        # A storage of its own: Inductor cannot write in place to one of several views of a storage.
        storage = self._memory.untyped_storage()[start : start + nbytes]
        return torch.empty(0, dtype=dtype, device=self.device).set_(storage, 0, shape)

    def own_rows(self, tokens: int) -> slice:
        """The rows of a sharded tensor that this rank reads and writes."""
        each = -(-tokens // self.world)
        return slice(min(self.rank * each, tokens), min((self.rank + 1) * each, tokens))

    def check(self) -> None:
        """Waits for the current stream. Raises `GroupError` if a kernel of any rank has given up."""
        if self.workspace is not None:
            torch.cuda.current_stream(self.device).synchronize()
            self.workspace.check()

    def reset(self) -> None:
        """Recovers from a `GroupError`. Every rank calls it. Graphs that were captured stay valid."""
        if self.workspace is not None:
            torch.cuda.synchronize(self.device)
            self._from_all(None)
            self.workspace.reset()
            self._from_all(None)

    def _from_all(self, value: Any) -> list[Any]:
        """No rank returns before all have called it."""
        values = [None] * self.world
        dist.all_gather_object(values, value, self.process_group)
        return values

    def _check_agreement(self, max_tokens: int) -> None:
        asked = self._from_all((max_tokens, self._nbytes, [(kernel.name, kernel.spec) for kernel in self.kernels]))
        if others := [rank for rank, each in enumerate(asked) if each != asked[0]]:
            raise ArgumentError(f"rank {others[0]} gave other kernels, max_tokens or spare_bytes than rank 0")
        for kernel in self.kernels:
            if kernel.world != self.world:
                built = f'kernel "{kernel.name}" was built for {kernel.world} ranks'
                raise ArgumentError(f"the world is {self.world}, but {built}")

    def _obstacle(self, symmetric: bool | None) -> str:
        if symmetric is False or self.device.type != "cuda":
            return "symmetric memory is switched off" if symmetric is False else "the ranks are not on GPUs"
        several = symmetric is None and len(set(self._from_all(socket.gethostname()))) > 1
        return "the ranks are on several hosts" if several else ""

    def _on_all(self, step: Any) -> str:
        """Takes a step that may fail on any rank. Returns the first rank's reason, on all of them."""
        try:
            step()
            failure = ""
        except (RuntimeError, ImportError, AttributeError) as error:
            failure = f"rank {self.rank} has no symmetric memory ({str(error).strip().partition(chr(10))[0]})"
        return str(next(filter(None, self._from_all(failure)), ""))

    def _allocate(self) -> None:
        from torch.distributed._symmetric_memory import _SymmetricMemory

        # Not from torch's pool, where the tensor could lie at another offset on each rank.
        self._memory = _SymmetricMemory.empty_strided_p2p((self._nbytes,), (1,), torch.uint8, self.device)

    def _rendezvous(self) -> None:
        from torch.distributed._symmetric_memory import rendezvous

        self._mapping = rendezvous(self._memory, self.process_group)
        if self._mapping.buffer_ptrs[self.rank] != self._memory.data_ptr() or not all(self._mapping.buffer_ptrs):
            raise RuntimeError("not every rank's memory is mapped here")

    def _probe_words(self, rank: int) -> torch.Tensor:
        """One for each rank, at the start of this one's workspace."""
        return self._mapping.get_buffer(rank, (self.world,), torch.int32)

    def _write_to_peers(self) -> None:
        """A driver can map a peer's memory and still lose the stores to it, as behind some PCIe switches and IOMMUs."""
        for rank in range(self.world):
            self._probe_words(rank)[self.rank].fill_(_PROBE + rank * self.world + self.rank)
        torch.cuda.synchronize(self.device)

    def _read_from_peers(self) -> None:
        for rank in range(self.world):
            # The subtraction is a kernel, where a copy might go through the host.
            for writer, word in enumerate((self._probe_words(rank) - _PROBE).tolist()):
                if word != rank * self.world + writer:
                    raise RuntimeError(f"peer access does not work: what rank {writer} wrote to rank {rank} is lost")

    def _connect(self, max_tokens: int, timeout: float) -> str:
        for step in (self._allocate, self._rendezvous, self._write_to_peers, self._read_from_peers):
            if reason := self._on_all(step):
                self._memory = self._mapping = None
                return reason
        gpu = torch.cuda.get_device_properties(self.device)
        facts = self._from_all((str(gpu.uuid), gpu.multi_processor_count, self._mapping.multicast_ptr))
        cards, sizes, multicasts = zip(*facts, strict=True)
        sharers = max(map(cards.count, cards))
        multicast = self._mapping.multicast_ptr if sharers == 1 and all(multicasts) else 0
        torch.cuda.synchronize(self.device)
        self.workspace = Workspace(
            self.kernels,
            rank=self.rank,
            peers=self._mapping.buffer_ptrs,
            nbytes=self._nbytes,
            max_tokens=max_tokens,
            multicast=multicast,
            device=self.device,
            timeout=timeout,
            sm_limit=max(min(sizes) // sharers, 1),
        )
        self.transport = "multimem" if multicast else "peer"
        self._from_all(None)
        return ""

    def _fall_back(
        self, kernel: Kernel, x: torch.Tensor, residual: torch.Tensor, residual_out: torch.Tensor, **rest: Any
    ) -> None:
        spec, norm = kernel.spec or {}, self._norms[kernel]
        rest.setdefault("eps", spec["eps"])
        norm.plan(x=x, residual=residual, residual_out=residual_out, **rest)
        total = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=self.process_group)
        if spec["residual"] == "replicated":
            norm(x=total, residual=residual, residual_out=residual_out, **rest)
            return
        own, whole = self.own_rows(len(x)), torch.zeros_like(total)
        whole[own] = residual[own]
        dist.all_reduce(whole, group=self.process_group)
        norm(x=total, residual=whole, residual_out=whole, **rest)
        residual_out[own] = whole[own]


def _norm_of(kernel: Kernel, device: torch.device, reason: str) -> Kernel:
    if kernel.spec is None or kernel.spec["op"] != "allreduce_rmsnorm":
        raise ArgumentError(f'{reason}, and kernel "{kernel.name}" has no fallback')
    return find("add_rmsnorm", device=device, **{key: kernel.spec.get(key) for key in _NORM_KEYS})
