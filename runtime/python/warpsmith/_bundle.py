import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from warpsmith import _native
from warpsmith._errors import ArgumentError, MissingKernelError, WrongGpuError
from warpsmith._handle import ProcessLocal, owned, part_of
from warpsmith._kernel import Kernel

# A CUDA graph may outlive every Python reference to a kernel, so a bundle stays loaded until it is closed.
open_bundles: list["Bundle"] = []
#: Called whenever that list has changed.
listeners: list[Callable[[], None]] = []


def _notify() -> None:
    for listener in listeners:
        listener()


class Bundle(ProcessLocal, Mapping[str, Kernel]):
    """The kernels of one file, by name. Made by `load`."""

    # A mapping would compare by contents.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, path: Path, handle: int, simulated_arch: str | None = None) -> None:
        self.path, self.simulated_arch = path, simulated_arch
        self._handle: int = owned(handle, _native.close_bundle)
        self._kernels: dict[str, Kernel] = {}
        _native.kernels(handle, self._add_kernel)

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise MissingKernelError(f'{self.path} has no kernel "{name}"; it has {", ".join(self) or "none"}')
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __repr__(self) -> str:
        return f"<warpsmith.Bundle {self.path}: {', '.join(self)}>"

    def __enter__(self) -> "Bundle":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, device: object = "cuda") -> None:
        """Loads the code of every kernel that is for this GPU now, so that no call has to."""
        misfits = []
        for kernel in self.values():
            try:
                kernel.prepare(device)
            except WrongGpuError as error:
                misfits.append(error)
        if misfits and len(misfits) == len(self):
            raise misfits[0]

    def close(self) -> None:
        """Unloads the code. Its launches must have finished, and no graph that captured one may be replayed.

        A call that another thread has begun keeps the code until it returns.
        """
        handle, self._handle = self._handle, 0
        if handle:
            open_bundles.remove(self)
            _notify()
            for kernel in self.values():
                kernel._handle = 0

    def _add_kernel(self, handle: int, name: str, spec: str | None, may_need_workspace: int) -> None:
        self._kernels[name] = Kernel(part_of(self._handle, handle), name, spec, may_need_workspace)


def load(path: str | os.PathLike[str], *, ptx_only: bool = False, simulated_arch: str | None = None) -> Bundle:
    """Opens a bundle. It does not start CUDA.

    `ptx_only` ignores the cubins. `simulated_arch` is what the simulator stands in for, by default each kernel's first.
    """
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ArgumentError(f"the path {path!r} holds a zero byte")
    arch = None if simulated_arch is None else simulated_arch.encode() + b"\0"
    bundle = Bundle(Path(path), _native.open_bundle(encoded + b"\0", bool(ptx_only), arch), simulated_arch)
    open_bundles.append(bundle)
    _notify()
    return bundle
