"""Times calls by replaying a CUDA graph of many of them."""

from __future__ import annotations

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.suite import Arguments, Call

# A longer burst, or one with no pause before it, lowers the card's clock.
BURST_US = 30_000
PAUSE_S = 0.02
# Long calls can reach the power limit, which takes longer to forget, and would slow a short call that is timed next.
LONG_CALL_US = 80
LONG_PAUSE_S = 0.2
# Enough work in a graph to make the cost of starting it negligible.
GRAPH_US = 1_000
SWEEP_GRAPH_US = 250
SETTLING_CALLS = 10_000

ByStream = dict[torch.cuda.Stream, Any]


def microseconds(call: Call, copies: Sequence[Arguments], ranks: Sequence[torch.cuda.Stream] = ()) -> float:
    """The median time of one call. Calls follow each other on one stream, with no overlap.

    The ranks of a collective each have such a stream, and the call is told its `rank`.
    """
    _settle()
    return _median(call, copies, ranks)


def rough_microseconds(call: Call, copies: Sequence[Arguments]) -> float:
    """The same from one small graph, for sweeps of thousands."""
    _settle()
    torch.cuda.synchronize()
    lanes = {_sweep_stream(): call}
    _on_each(lanes, lambda own: own(**copies[-1]))
    once = _replay(_on_each(lanes, _capture, copies), 1)
    calls = list(copies) * math.ceil(SWEEP_GRAPH_US / once)
    us = _replay(_on_each(lanes, _capture, calls), 3)
    # The card rests for as long as it has worked.
    time.sleep(4e-6 * us)
    return round(us / len(calls), 2)


@functools.cache
def _sweep_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@functools.cache
def _settle() -> None:
    """A process's first graphs run their kernels closer together than any later one, so they are not timed."""
    counter = torch.zeros(1, device="cuda")
    for _ in range(3):
        _median(lambda: counter.add_(1), [{}] * SETTLING_CALLS, ())


def _median(call: Call, copies: Sequence[Arguments], ranks: Sequence[torch.cuda.Stream]) -> float:
    lanes = {stream: functools.partial(call, rank=rank) for rank, stream in enumerate(ranks)}
    lanes = lanes or {torch.cuda.Stream(): functools.partial(call)}
    torch.cuda.synchronize()
    _on_each(lanes, lambda own: own(**copies[0]))
    torch.cuda.synchronize()
    graphs, rounds = _on_each(lanes, _capture, copies), 1
    round_us = _replay(graphs, 1)
    graph_us = GRAPH_US * len(lanes)
    while round_us * rounds < graph_us / 2:
        rounds = int(graph_us / round_us) + 1
        graphs = _on_each(lanes, _capture, list(copies) * rounds)
        round_us = _replay(graphs, 1) / rounds
    is_long = round_us / len(copies) > LONG_CALL_US
    time.sleep(LONG_PAUSE_S if is_long else PAUSE_S)
    us = _replay(graphs, max(3, min(15, int(BURST_US / (round_us * rounds))))) / (rounds * len(copies))
    if is_long:
        time.sleep(LONG_PAUSE_S)
    return us


def _on_each(items: ByStream, work: Callable[..., Any], *arguments: Any) -> ByStream:
    results = {}
    for stream, item in items.items():
        with torch.cuda.stream(stream):
            results[stream] = work(item, *arguments)
    return results


def _capture(call: Call, copies: Sequence[Arguments]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for arguments in copies:
            call(**arguments)
    finally:
        graph.capture_end()
    return graph


def _replay(graphs: ByStream, count: int) -> float:
    """The median microseconds of `count` replays, after one that is not timed."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for event in events:
        _on_each(graphs, torch.cuda.CUDAGraph.replay)
        event.record(next(iter(graphs)))
    torch.cuda.synchronize()
    return statistics.median(1e3 * float(start.elapsed_time(end)) for start, end in itertools.pairwise(events))
