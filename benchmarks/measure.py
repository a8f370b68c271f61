"""Measures one case on the GPU."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence

import torch

from benchmarks.floor import floor_microseconds
from benchmarks.suite import Call, Workload
from benchmarks.timing import microseconds

PlugIn = Callable[[str], dict[str, Call]]


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


def release_memory() -> None:
    """A graph's memory outlives it in torch's cache, which cannot be emptied while the next one is captured."""
    torch.cuda.empty_cache()


def time_kernel(kernel: Call, workload: Workload) -> float:
    """Raises AssertionError if the timed calls gave a wrong result."""
    checked = workload.copies[-1]
    outputs = [checked[name] for name in workload.outputs]
    for output in outputs:
        output.fill_(torch.nan if output.is_floating_point() else torch.iinfo(output.dtype).max)
    us = microseconds(workload.wrap(kernel), workload.copies, workload.ranks)
    workload.check(checked)
    return round(us, 2)


def time_peers(case: str, workload: Workload, plug_ins: Sequence[PlugIn]) -> dict[str, float]:
    """Of the peers named NAME/WAY, the fastest counts as NAME. A peer that fails has no time, and stops nothing."""
    peers = dict(workload.peers)
    for plug_in in plug_ins:
        with _reporting(f"{case}: a plug-in"):
            peers |= plug_in(case)
    times: dict[str, float] = {}
    for label, call in peers.items():
        with _reporting(f"{case}: the peer {label}"):
            name, us = label.partition("/")[0], microseconds(call, workload.copies, workload.ranks)
            times[name] = min(us, times.get(name, us))
    if workload.floor_bytes:
        times["floor"] = floor_microseconds(*workload.floor_bytes)
    return {name: round(us, 2) for name, us in times.items()}


@contextlib.contextmanager
def _reporting(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        print(f"{subject} failed\n{traceback.format_exc()}", flush=True)
