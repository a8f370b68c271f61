"""The `floor` peer: a kernel that only streams a given number of bytes in and out."""

from __future__ import annotations

import functools

import torch
import triton
import triton.language as tl

from benchmarks.tensors import cold_copies, empty
from benchmarks.timing import microseconds

# Words that a block writes, and its warps.
CONFIGURATIONS = ((512, 4), (1024, 4), (4096, 8))


@triton.jit  # type: ignore[untyped-decorator]
def _stream(source, sink, read, written, streams: tl.constexpr, block: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    words = tl.zeros((block,), tl.int32)
    position = offsets
    for _ in tl.static_range(streams):
        words ^= tl.load(source + position, (offsets < written) & (position < read), 0)
        position += written
    tl.store(sink + offsets, words, offsets < written)


@functools.cache
def floor_microseconds(read_bytes: int, written_bytes: int) -> float:
    """The time of the best configuration, on cold memory."""
    # Counts in whole cache lines let Triton use 16-byte accesses.
    read, written = read_bytes // 128 * 32, written_bytes // 128 * 32
    copies = cold_copies(source=empty(read, dtype="int32").random_(), sink=empty(written, dtype="int32"))

    def call(block: int, warps: int, source: torch.Tensor, sink: torch.Tensor) -> None:
        grid = (triton.cdiv(written, block),)
        _stream[grid](source, sink, read, written, triton.cdiv(read, written), block, num_warps=warps)

    return min(microseconds(functools.partial(call, *configuration), copies) for configuration in CONFIGURATIONS)
