"""Gets the kernel for a spec: from a given bundle, else from the cache, else from the compiler."""

from collections import Counter
from contextlib import suppress

import torch
import warpsmith
from warpsmith._compile import best_arch

from warpsmith_plugins.cache import Cache, Spec, kernel_name
from warpsmith_plugins.settings import Settings

#: By `kernel_name`. A traced graph can carry a name, but not a kernel.
kernels: dict[str, warpsmith.Kernel] = {}


class UnservedError(Exception):
    """A layer stays with the server's own kernel, for this reason."""


class Store:
    """The kernels of one device. On the CPU they run on the simulator, and on `meta` they are only compiled."""

    def __init__(self, settings: Settings, device: torch.device, *, batch_invariant: bool = False) -> None:
        self.device, self._strict = device, settings.strict
        self._common_keys = {"batch_invariant": True} if batch_invariant else {}
        on_gpu = device.type == "cuda"
        self.arch = settings.arch or (best_arch(*torch.cuda.get_device_capability(device)) if on_gpu else "sm_90a")
        self._cache = Cache(settings.cache, self.arch)
        self._given = [warpsmith.load(path, simulated_arch=self.arch) for path in settings.bundles]
        self._obtained: dict[str, str | None] = {}
        #: How many kernels came from where.
        self.origins = Counter[str]()

    def key(self, spec: Spec) -> str:
        return kernel_name({**spec, **self._common_keys})

    def get(self, spec: Spec) -> str:
        """Makes the kernel ready to launch, and returns its key in `kernels`."""
        name, spec = self.key(spec), {**spec, **self._common_keys}
        if name not in self._obtained:
            try:
                kernels[name] = self._obtain(name, spec)
                if self.device.type != "meta":
                    kernels[name].prepare(self.device)
                self._obtained[name] = None
            except (warpsmith.CompileError, warpsmith.WrongGpuError, OSError) as error:
                self._obtained[name] = str(error)
        if fault := self._obtained[name]:
            raise UnservedError(fault)
        return name

    def _obtain(self, name: str, spec: Spec) -> warpsmith.Kernel:
        if kernel := self._find_given(spec):
            self.origins["from the bundle"] += 1
        elif kernel := self._cache.find(name):
            self.origins["from the cache"] += 1
        elif self._strict:
            with suppress(OSError):
                self._cache.request(spec)
            raise warpsmith.MissingKernelError(
                f"WARPSMITH_STRICT is set, and neither a bundle nor the cache has {dict(spec)} for {self.arch}; "
                "`warpsmith-cache fill` compiles it"
            )
        else:
            kernel = self._cache.build(self._cache.request(spec))
            self.origins["compiled"] += 1
        return kernel

    def _find_given(self, spec: Spec) -> warpsmith.Kernel | None:
        device = self.device if self.device.type == "cuda" else "sim"
        # A kernel that does not count on constant weights is right for them too.
        for keys in (spec, {**spec, "constant_weights": None}) if self._given else ():
            with suppress(warpsmith.MissingKernelError):
                return warpsmith.find(spec["op"], device=device, **keys)
        return None
