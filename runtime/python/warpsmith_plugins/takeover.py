"""Takes a model's layers one by one, and says in one table which it took."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import torch
import warpsmith

from warpsmith_plugins import self_check
from warpsmith_plugins.experts import Experts
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.settings import Settings
from warpsmith_plugins.store import Store, UnservedError, kernels


@dataclass
class Prepared:
    """A kernel that is not a whole layer, and its row of the table."""

    kernel: str
    description: str
    #: By default it is held against the simulator.
    check: Callable[[], None] | None = None


class Described(Protocol):
    description: str


Served = TypeVar("Served", bound=Described)
#: Their PTX has passed the kernel suite on a card of their own.
_RUN_ON_HARDWARE = ("sm_90a",)


@contextmanager
def _usual_defaults() -> Iterator[None]:
    """Loaders and scripts make the model's type and device torch's default ones."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(dtype)


class Takeover:
    def __init__(self, server: str, settings: Settings, device: torch.device, *, batch_invariant: bool = False) -> None:
        self._server, self.settings, self._start = server, settings, time.perf_counter()
        self.store = Store(settings, device, batch_invariant=batch_invariant)
        is_untried = device.type == "cuda" and self.store.arch not in _RUN_ON_HARDWARE
        self._checks = device.type != "meta" and (settings.self_check or is_untried)
        self._verdicts: dict[str, str | None] = {}
        #: Each layer's name, who runs it, and as what or why.
        self.outcomes: list[tuple[str, str, str]] = []

    def take(self, name: str, build: Callable[[Store], Served]) -> Served | None:
        """What `build` makes. None if the layer stays, so `build` must not change it."""
        try:
            if self.settings.skip and self.settings.skip.search(name):
                raise UnservedError("WARPSMITH_SKIP")
            served = build(self.store)
            if isinstance(served, Linear | Experts | Prepared):
                self.check(served)
        except (UnservedError, warpsmith.ArgumentError) as reason:
            self.leave(name, str(reason))
            return None
        except warpsmith.MissingKernelError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # A model's own subclass may hold its tensors in any way.
            self.leave(name, f"it is not as we expect ({type(error).__name__}: {error})")
            return None
        self.outcomes.append((name, "warpsmith", served.description))
        return served

    def leave(self, name: str, reason: str) -> None:
        self.outcomes.append((name, self._server, reason))

    def fingerprint(self) -> str:
        """Differs whenever a graph that was traced through the layers would."""
        taken = [outcome for outcome in self.outcomes if outcome[1] == "warpsmith"]
        names = sorted((key, kernel.name) for key, kernel in kernels.items())
        sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
        return hashlib.sha256(repr((warpsmith.__version__, sources, taken, names)).encode()).hexdigest()

    def table(self) -> str:
        counts = Counter((re.sub(r"(?<![^.])\d+(?![^.])", "*", name), *rest) for name, *rest in self.outcomes)
        rows = [("layer", "count", "run by", "as, or why")]
        rows += [(name, str(count), owner, detail) for (name, owner, detail), count in counts.items()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        origins = ", ".join(f"{count} {origin}" for origin, count in self.store.origins.items()) or "none"
        where = f"{self.store.arch}{', simulated' if self.store.device.type == 'cpu' else ''}"
        checked = f"; {len(self._verdicts)} checked" if self._checks else ""
        seconds = time.perf_counter() - self._start
        return "\n  ".join(
            [f"warpsmith {warpsmith.__version__} ({where}): kernels {origins}{checked}; {seconds:.1f} s", *lines]
        )

    def check(self, layer: Linear | Experts | Prepared) -> None:
        """Raises `UnservedError` if it fails, which is found out once for each kernel."""
        if self.store.device.type != "meta" and layer.kernel not in self._verdicts:
            try:
                with _usual_defaults():
                    self._run_checks(layer)
                self._verdicts[layer.kernel] = None
            except (UnservedError, warpsmith.ArgumentError) as reason:
                self._verdicts[layer.kernel] = str(reason)
        if fault := self._verdicts.get(layer.kernel):
            raise UnservedError(fault)

    def _run_checks(self, layer: Linear | Experts | Prepared) -> None:
        if not isinstance(layer, Prepared):
            self_check.check_arguments(layer)
        if not self._checks:
            return
        if not isinstance(layer, Prepared):
            self_check.check_results(layer)
        elif layer.check:
            layer.check()
        else:
            self_check.check_on_simulator(kernels[layer.kernel], self.store.device)
