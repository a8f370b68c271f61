"""Times calls by replaying a CUDA graph of many of them."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Sequence

import torch

from benchmarks.suite import Arguments, Call

# A longer burst, or one with no pause before it, lowers the card's clock.
BURST_US = 30_000
PAUSE_S = 0.02
# Enough work in a graph to make the cost of starting it negligible.
GRAPH_US = 1_000


def microseconds(call: Call, copies: Sequence[Arguments]) -> float:
    """The median time of one call. Calls follow each other on one stream, with no overlap."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        call(**copies[0])
        graph, rounds = _capture(call, copies), 1
        round_us = _replay(graph, 1)
        while round_us * rounds < GRAPH_US / 2:
            rounds = int(GRAPH_US / round_us) + 1
            graph = _capture(call, list(copies) * rounds)
            round_us = _replay(graph, 1) / rounds
        time.sleep(PAUSE_S)
        return _replay(graph, max(3, min(15, int(BURST_US / (round_us * rounds))))) / (rounds * len(copies))


def _capture(call: Call, copies: Sequence[Arguments]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for arguments in copies:
            call(**arguments)
    finally:
        graph.capture_end()
    return graph


def _replay(graph: torch.cuda.CUDAGraph, count: int) -> float:
    """The median microseconds of `count` replays, after one that is not timed."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    return statistics.median(1e3 * float(start.elapsed_time(end)) for start, end in itertools.pairwise(events))
