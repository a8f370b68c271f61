"""All ranks of a collective in one process, each on a stream of its own: on the simulator, or sharing one GPU."""

import gc
import os

import numpy as np
import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels.arrays import GUARD_BYTES, to_numpy

# Streams that share a hardware queue run one after the other, and a rank would wait for ever for the one behind it.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


class SimulatedGpus:
    name, sm_limit = "sim", 2

    def __init__(self, world, nbytes):
        self._memory, self._streams = (
            simulator.SymmetricMemory(world, nbytes),
            [simulator.Stream() for _ in range(world)],
        )
        self.peers, self.multicast = self._memory.peers, self._memory.multicast
        self.streams = [stream.handle for stream in self._streams]
        self.symmetric = [np.frombuffer(self._memory.buffer(rank), np.uint8) for rank in range(world)]

    synchronize = staticmethod(simulator.synchronize)
    read = staticmethod(np.array)

    @staticmethod
    def private(nbytes):
        memory = np.empty(nbytes + GUARD_BYTES, np.uint8)
        return memory[-memory.ctypes.data % GUARD_BYTES :]

    @staticmethod
    def view(memory, offset, like):
        return np.ndarray(like.shape, like.dtype, memory, offset, like.strides)

    @staticmethod
    def write(view, values):
        view[...] = values

    def capture(self, rank, launch):
        with self._streams[rank].capture() as graph:
            launch()
        return graph.replay


class SharedGpu:
    name, multicast = "cuda", 0

    def __init__(self, world, nbytes):
        import torch

        # Freeing memory or code waits for the GPU. Between two ranks' launches that would last until the timeout.
        gc.collect()
        self._torch, self.torch_streams = torch, [torch.cuda.Stream() for _ in range(world)]
        self.streams = [stream.cuda_stream for stream in self.torch_streams]
        self.symmetric = [self.private(nbytes) for _ in range(world)]
        self.peers = [memory.data_ptr() for memory in self.symmetric]
        self.sm_limit = torch.cuda.get_device_properties(0).multi_processor_count // world

    read = staticmethod(to_numpy)

    def synchronize(self):
        self._torch.cuda.synchronize()

    def private(self, nbytes):
        return self._torch.empty(nbytes + -nbytes % GUARD_BYTES, dtype=self._torch.uint8, device="cuda")

    def view(self, memory, offset, like):
        strides = [stride // like.itemsize for stride in like.strides]
        return memory.view(getattr(self._torch, like.dtype.name)).as_strided(
            like.shape, strides, offset // like.itemsize
        )

    def write(self, view, values):
        view.copy_(self._torch.from_numpy(np.ascontiguousarray(values).view(np.uint8)).view(view.dtype))
        self.synchronize()

    def capture(self, rank, launch):
        graph, stream = self._torch.cuda.CUDAGraph(), self.torch_streams[rank]
        with self._torch.cuda.stream(stream):
            graph.capture_begin()
            launch()
            graph.capture_end()

        def replay():
            with self._torch.cuda.stream(stream):
                graph.replay()

        return replay


class Ranks:
    """The workspaces of some kernels, with `spare` bytes after each for symmetric tensors."""

    def __init__(self, device, kernels, max_tokens, *, spare=1 << 20, multicast=True, timeout=None, sm_limit=None):
        if device == "none":
            pytest.skip("compiled")
        self.world = kernels[0].world
        # Tensors must outlive the launches that use them.
        self.calls = []
        self.used = warpsmith.Workspace.size(kernels, max_tokens)
        self.gpus = (SharedGpu if device == "cuda" else SimulatedGpus)(self.world, self.used + spare)
        self.multicast = self.gpus.multicast if multicast else 0
        options = {"peers": self.gpus.peers, "nbytes": self.used + spare, "multicast": self.multicast, "device": device}
        # The simulator's clock counts rounds of its scheduler.
        options |= {
            "timeout": timeout or (2 if device == "cuda" else 0.001),
            "sm_limit": sm_limit or self.gpus.sm_limit,
        }
        self.workspaces = [
            warpsmith.Workspace(kernels, rank=rank, max_tokens=max_tokens, **options) for rank in range(self.world)
        ]

    def finish(self):
        self.gpus.synchronize()
        for workspace in self.workspaces:
            workspace.check()

    def reset(self):
        for workspace in self.workspaces:
            workspace.reset()

    def reserve(self, nbytes):
        """The offset of that much symmetric memory."""
        offset, self.used = self.used, self.used + nbytes + -nbytes % GUARD_BYTES
        return offset

    def variants(self, kernel, pattern=""):
        """The numbers of those that can run here."""
        usable = (each for each in kernel.variants if self.multicast or "multimem" not in each.name)
        return [each.index for each in usable if pattern in each.name]


def _span(array):
    return sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)) + 32


class Call:
    """One call of every rank, on copies of its arrays that keep their strides, alignment and aliases."""

    def __init__(self, ranks, kernel, arrays, symmetric=(), **options):
        self._ranks, self._kernel, self._options, self.arrays = ranks, kernel, options, arrays
        offsets = {name: ranks.reserve(max(_span(own[name]) for own in arrays)) for name in symmetric}
        self.tensors = [self._allocate(rank, offsets) for rank in range(ranks.world)]
        self.load(arrays)
        ranks.calls.append(self.tensors)

    def _allocate(self, rank, offsets):
        gpus, copies = self._ranks.gpus, {}
        for name, array in self.arrays[rank].items():
            if id(array) not in copies:
                memory = gpus.symmetric[rank] if name in offsets else gpus.private(_span(array))
                copies[id(array)] = gpus.view(memory, offsets.get(name, 0) + array.ctypes.data % 16, array)
        return {name: copies[id(array)] for name, array in self.arrays[rank].items()}

    def load(self, arrays):
        self.arrays = arrays
        for tensors, own in zip(self.tensors, arrays, strict=True):
            for name, array in own.items():
                self._ranks.gpus.write(tensors[name], array)

    def launch(self, *chosen, **options):
        for rank in chosen or range(self._ranks.world):
            place = {"workspace": self._ranks.workspaces[rank], "stream": self._ranks.gpus.streams[rank]}
            self._kernel(**self.tensors[rank], **place | self._options | options)
        return self

    def results(self):
        self._ranks.finish()
        return [{name: self._ranks.gpus.read(tensor) for name, tensor in own.items()} for own in self.tensors]
