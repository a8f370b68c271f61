"""Measures one case on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from benchmarks.floor import floor_microseconds
from benchmarks.suite import Call, Workload
from benchmarks.timing import microseconds

PlugIn = Callable[[str], dict[str, Call]]


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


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
    peers = workload.peers | {name: call for plug_in in plug_ins for name, call in plug_in(case).items()}
    times = {name: microseconds(call, workload.copies, workload.ranks) for name, call in peers.items()}
    if workload.floor_bytes:
        times["floor"] = floor_microseconds(*workload.floor_bytes)
    return {name: round(us, 2) for name, us in times.items()}
