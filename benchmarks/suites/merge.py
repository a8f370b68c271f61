from __future__ import annotations

import functools
import itertools
import random as seeded
from typing import Any

from benchmarks.suite import Arguments, Case, Comparison, Spec, Suite, Workload
from benchmarks.tensors import cold_copies, empty, random
from tests.kernels.arrays import to_numpy
from tests.kernels.merge_oracle import assert_merged

HEADS, HEAD_DIM = 32, 128
MERGE = {"op": "merge_states", "head_dim": HEAD_DIM, "dtype": "bf16", "lse_base": "2"}
TOKENS = (1, 64, 1024, 16384)
SHAPES = [(t, n) for t in TOKENS for n in (1, 2, 8, 64) if t * n <= 16384 * 8]
STATE_BYTES = HEADS * (2 * HEAD_DIM + 4)
# Below this, a streaming kernel's time is all latency, and says nothing about bandwidth.
FLOOR_TOKENS = 4096


def states(suffix: str, *lead: int) -> Arguments:
    return {f"v{suffix}": random(*lead, HEADS, HEAD_DIM), f"s{suffix}": 3 * random(*lead, HEADS, dtype="float32")}


def row_inputs(tensors: Arguments, row: int) -> dict[str, Any]:
    if "indptr" in tensors:
        start, end = tensors["indptr"][row : row + 2].tolist()
        return {name: to_numpy(tensors[name][None, start:end]) for name in ("v_in", "s_in")}
    return {name: to_numpy(tensor[row : row + 1]) for name, tensor in tensors.items() if name not in "vs"}


def check(written: dict[int, int], tensors: Arguments) -> None:
    """`written` maps each row that must be written to its length."""
    rows = list(written)
    for name in "vs":
        assert tensors[name].isfinite().flatten(1).all(1).nonzero().flatten().tolist() == rows
    for row in {*rows[:: len(rows) // 3 + 1], rows[-1], max(rows, key=written.__getitem__)}:
        assert_merged(MERGE, row_inputs(tensors, row), *(to_numpy(tensors[name][row : row + 1]) for name in "vs"))


def prepare(spec: Spec, lengths: list[int]) -> Workload:
    import torch

    tokens = len(lengths)
    if spec["form"] == "pair":
        inputs = states("_a", tokens) | states("_b", tokens)
    elif spec["form"] == "stacked":
        inputs = states("_in", tokens, lengths[0])
    else:
        indptr = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")
        inputs = states("_in", sum(lengths)) | {"indptr": indptr}
    written = {row: length for row, length in enumerate(lengths) if length > 1 or not spec.get("write_through")}
    floor = (sum(written.values()) * STATE_BYTES, len(written) * STATE_BYTES)
    outputs = {"v": empty(tokens, HEADS, HEAD_DIM), "s": empty(tokens, HEADS, dtype="float32")}
    copies = cold_copies(touched_bytes=sum(floor), **inputs, **outputs)
    return Workload(
        copies, "vs", functools.partial(check, written), floor_bytes=floor if tokens >= FLOOR_TOKENS else None
    )


def case(name: str, form: str, lengths: list[int], **keys: Any) -> Case:
    spec = MERGE | {"form": form, **keys}
    return Case(f"merge/{name}", spec, functools.partial(prepare, spec, lengths))


def shuffled(counts: dict[int, int]) -> list[int]:
    """`counts` maps a length to the number of rows that have it."""
    lengths = [length for length, count in counts.items() for _ in range(count)]
    return seeded.Random(0).sample(lengths, len(lengths))


MIXED = shuffled({1: 2044, 2: 2044, 300: 8})
RARELY_SPLIT = shuffled({1: 4032, 8: 64})
SUITE = Suite(
    "Merging attention states",
    "`merge_states` on T cold rows of N states, with 32 heads of 128 bf16 values. `mixed` has 8 rows of 300 "
    "states among rows of 1 or 2. `rarely_split` has 64 rows of 8 states among rows of 1. `write_through` is the same "
    "batch in the mode that leaves the rows of 1 alone, so its floor moves only the 64. Where `flashinfer` has no "
    "†, its kernels were timed in the same run.",
    [
        *(case(f"pair/t{t}", "pair", [2] * t) for t in TOKENS),
        *(case(f"{form}/t{t}_n{n}", form, [n] * t) for form in ("stacked", "ragged") for t, n in SHAPES),
        case("mixed/t4096", "ragged", MIXED),
        case("rarely_split/t4096", "ragged", RARELY_SPLIT),
        case("write_through/t4096", "ragged", RARELY_SPLIT, write_through=True),
    ],
    [
        Comparison("Ragged merge", r"merge/ragged/.*", ["flashinfer"]),
        Comparison("Stacked and pair merge", r"merge/(stacked|pair)/.*", ["flashinfer"]),
        Comparison("Merge, 16384 tokens", r"merge/.*/t16384.*", ["floor"]),
        Comparison("Merge, uneven rows", r"merge/.*/t4096", ["floor"]),
    ],
)
