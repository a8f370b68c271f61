"""Runs one test body on the simulator or on a GPU.

A test gets kernels from `device.compile` and calls them on NumPy arrays, with any strides and alignment. Every call is
checked to change nothing but its outputs. `--device none` stops a test at its first launch, so a test compiles all of
its kernels before it launches one.
"""

import numpy as np
import pytest

from tests.kernels.arrays import GUARD_BYTES, bits

ARCHS = ("sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a")


def case_id(keys):
    """Names a case that is a dict of spec keys, for `parametrize(ids=...)`."""
    return "-".join(f"{key}={value}" for key, value in keys.items()).replace(" ", "").replace("'", "") or "plain"


class Device:
    def __init__(self, name, bundles):
        self.name, self._bundles = name, bundles

    def compile(self, spec, arch="sm_90a"):
        self._skip_unless_runs(arch)
        return Kernel(self, self._bundles.kernel(spec, arch))

    def compile_mlir(self, path, name, arch="sm_90a"):
        self._skip_unless_runs(arch)
        return Kernel(self, self._bundles.mlir_kernel(path, name, arch))

    def bundle_path(self, entries, arch="sm_90a"):
        """The file that holds these named entries, for another process."""
        self._skip_unless_runs(arch)
        return self._bundles.bundle(entries, arch).path

    @property
    def torch(self):
        """For tests marked `gpu` that make their own tensors."""
        if self.name == "none":
            pytest.skip("compiled")
        import torch

        return torch

    def _skip_unless_runs(self, arch):
        if self.name == "cuda":
            major, minor = self.torch.cuda.get_device_capability()
            present, wanted = 10 * major + minor, int(arch.removeprefix("sm_").rstrip("af"))
            newest = {"a": wanted, "f": wanted // 10 * 10 + 9}.get(arch[-1], present)
            if not wanted <= present <= newest:
                pytest.skip(f"this GPU cannot run {arch}")


class Kernel:
    """`raw` is the `warpsmith` kernel itself."""

    def __init__(self, device, raw):
        self._device, self.raw = device, raw
        self.variants = range(len(raw.variants))
        self._outputs = {argument.name for argument in raw.arguments if argument.role == "output"}

    def __call__(self, **arguments):
        if self._device.name == "none":
            pytest.skip("compiled")
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        memories = {name: _memory(array) for name, array in arrays.items()}
        expected = {id(owner): memory.copy() for owner, memory in memories.values()}
        if self._device.name == "cuda":
            self._call_on_gpu(arguments, arrays, memories)
        else:
            self.raw(**arguments)

        for name in arrays.keys() & (self._outputs | {"workspace"}):
            owner, memory = memories[name]
            if (written := bits(arrays[name])).size:
                offset = written.ctypes.data - memory.ctypes.data
                np.ndarray(written.shape, written.dtype, expected[id(owner)], offset, written.strides)[...] = written
        for name, (owner, memory) in memories.items():
            assert np.array_equal(memory, expected[id(owner)]), f"a stray write in or around {name}"

    def _call_on_gpu(self, arguments, arrays, memories):
        """Mirrors each allocation on the GPU, so that views keep their strides, alignment and aliases."""
        torch = self._device.torch
        mirrors, tensors = {}, {}
        for name, array in arrays.items():
            owner, memory = memories[name]
            lead = memory.ctypes.data % GUARD_BYTES
            if id(owner) not in mirrors:
                mirror = torch.empty(memory.size + 2 * GUARD_BYTES & -GUARD_BYTES, dtype=torch.uint8, device="cuda")
                mirror[lead : lead + memory.size] = torch.from_numpy(memory)
                mirrors[id(owner)] = mirror, lead, memory
            offset = (lead + array.ctypes.data - memory.ctypes.data) // array.itemsize
            strides = [stride // array.itemsize for stride in array.strides]
            typed = mirrors[id(owner)][0].view(getattr(torch, array.dtype.name))
            tensors[name] = typed.as_strided(array.shape, strides, offset)
        self.raw(**(arguments | tensors))
        for mirror, lead, memory in mirrors.values():
            memory[...] = mirror[lead : lead + memory.size].cpu().numpy()


def _memory(array):
    """The array that owns a view's memory, and all of its bytes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array, array.ravel("K").view(np.uint8)
