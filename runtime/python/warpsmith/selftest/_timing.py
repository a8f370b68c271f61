from collections.abc import Callable, Sequence

import torch

LEAST_CALLS = 20


def microseconds(calls: Sequence[Callable[[], object]]) -> float:
    """The time of one call, from a CUDA graph in which these take turns."""
    for call in calls:
        call()
    captured = list(calls) * -(-LEAST_CALLS // len(calls))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in captured:
            call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(1e3 * events[0].elapsed_time(events[1]) / len(captured))
