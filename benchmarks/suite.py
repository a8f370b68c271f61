"""What a suite consists of."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks import suites

Spec = dict[str, Any]
Arguments = dict[str, Any]
Call = Callable[..., object]


@dataclass
class Workload:
    """A case's tensors on the GPU. Successive calls take successive `copies` as their keyword arguments."""

    copies: list[Arguments]
    outputs: Sequence[str]
    """These are overwritten with poison before a kernel is timed."""
    check: Callable[[Arguments], None]
    """Raises AssertionError unless the outputs are right."""
    peers: dict[str, Call] = field(default_factory=dict)
    floor_bytes: tuple[int, int] | None = None
    """The fewest bytes that the op must read and write, to time a plain streaming kernel against."""
    wrap: Callable[[Call], Call] = lambda kernel: kernel
    """Builds the timed call from the kernel, when it is more than one launch of it."""
    ranks: Sequence[Any] = ()
    """For a collective, each rank's stream. Its calls are told their `rank`."""


@dataclass
class Case:
    name: str
    spec: Spec
    prepare: Callable[..., Workload]
    """Is given the kernels of `other_specs`."""
    other_specs: Sequence[Spec] = ()

    @property
    def arch(self) -> str:
        """A name that ends in `@sm_80` is that case from the code of that target. Else empty."""
        return self.name.partition("@")[2]


@dataclass
class Comparison:
    """A table of the performance page: the cases that match `pattern`, over the fastest of `against`."""

    title: str
    pattern: str
    against: Sequence[str] = ()
    """If empty, all the peers that each case has."""


@dataclass
class Curves:
    """Cases that differ only in one size, which the page plots and searches for a time that falls as it grows."""

    pattern: str
    """Has the groups `size` and `series`."""
    axis: str


@dataclass
class Suite:
    title: str
    description: str
    cases: Sequence[Case]
    comparisons: Sequence[Comparison]
    curves: Curves | None = None
    folded: bool = False
    """The page shows the cases' tables only on a click."""


def all_suites() -> dict[str, Suite]:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    modules = {name: importlib.import_module(f"{suites.__name__}.{name}") for name in names}
    return {name: module.SUITE for name, module in modules.items() if hasattr(module, "SUITE")}
