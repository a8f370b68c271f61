from __future__ import annotations

import functools
import itertools
import os
from pathlib import Path
from typing import Any

from benchmarks.suite import Arguments, Call, Case, Comparison, Suite, Workload
from benchmarks.tensors import random, sample_rows
from tests.kernels.allreduce_oracle import sum_in_rank_order
from tests.kernels.arrays import to_numpy
from tests.kernels.norm_oracle import assert_normalized

# Before CUDA starts, so that each rank's stream has a hardware queue of its own.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

HIDDEN = 7168
LARGE = 8192
NORM = {"op": "add_rmsnorm", "hidden": HIDDEN, "dtype": "bf16"}
ALL_REDUCE = Path(__file__).parents[2] / "kernels_spec/examples/all_reduce.mlir"
OUTPUTS = ("out", "residual_out")


class Group:
    """The ranks' tensors, all of them symmetric. A few rows stay in the cache, as they are after a layer's GEMM."""

    def __init__(self, kernels: list[Any], tokens: int) -> None:
        import torch

        from tests.kernels.ranks import Ranks

        names, nbytes = ("x", "residual", "summed", *OUTPUTS), 2 * tokens * HIDDEN
        self.ranks = Ranks("cuda", kernels, tokens, spare=len(names) * nbytes)
        self.tensors: list[Arguments] = [{} for _ in range(self.ranks.world)]
        weight, residual = random(HIDDEN), random(tokens, HIDDEN)
        for name in names:
            offset = self.ranks.reserve(nbytes)
            for own, memory in zip(self.tensors, self.ranks.gpus.symmetric, strict=True):
                own[name] = memory[offset : offset + nbytes].view(torch.bfloat16).view(tokens, HIDDEN).normal_()
        for own in self.tensors:
            own["residual"].copy_(residual)
            own["weight"] = weight.clone()
        self.sums = [own.pop("summed") for own in self.tensors]
        self.outputs = {f"{name}{rank}": own[name] for rank, own in enumerate(self.tensors) for name in OUTPUTS}

    def fused(self, kernel: Call) -> Call:
        return lambda rank, **_: kernel(**self.tensors[rank], workspace=self.ranks.workspaces[rank])

    def unfused(self, all_reduce: Call, norm: Call, rank: int, pdl: bool = True, **_: Any) -> None:
        """The pair is one call, so its norm may start early."""
        all_reduce(x=self.tensors[rank]["x"], out=self.sums[rank], workspace=self.ranks.workspaces[rank])
        norm(**self.tensors[rank] | {"x": self.sums[rank]}, pdl=pdl)

    def check(self, _: Arguments) -> None:
        self.ranks.finish()
        first = self.tensors[0]
        assert all((own[name] == first[name]).all() for own in self.tensors for name in OUTPUTS)
        total = sum_in_rank_order([sample_rows(own["x"], 32) for own in self.tensors])
        rows = {name: sample_rows(first[name], 32) for name in ("residual", *OUTPUTS)}
        assert_normalized({}, x=total, weight=to_numpy(first["weight"]), **rows)


def prepare(tokens: int, fused: Any, all_reduce: Any, norm: Any) -> Workload:
    norm.func.prepare()
    group = Group([fused.func, all_reduce.func], tokens)
    moved = 2 * group.ranks.world * group.sums[0].nbytes
    return Workload(
        [group.outputs],
        list(group.outputs),
        group.check,
        {"unfused": functools.partial(group.unfused, all_reduce, norm)},
        (moved, moved) if tokens == LARGE else None,
        group.fused,
        ranks=group.ranks.gpus.torch_streams,
    )


def case(world: int, tokens: int) -> Case:
    spec = NORM | {"op": "allreduce_rmsnorm", "world": world, "transport": "peer"}
    all_reduce = {"mlir": ALL_REDUCE.read_text().replace("world = 4", f'world = {world}, transport = "peer"')}
    return Case(f"allreduce/w{world}_t{tokens}", spec, functools.partial(prepare, tokens), [spec, all_reduce, NORM])


SUITE = Suite(
    "All-reduce and norm",
    "`allreduce_rmsnorm` on T rows of 7168 bf16 values, with W ranks that share one GPU: the `peer` transport, "
    "symmetric tensors and a replicated residual. No link is involved, so these times show the kernels' own cost. "
    "`unfused` is our all-reduce followed by our `add_rmsnorm`.",
    [case(*shape) for shape in itertools.product((2, 4, 8), (1, 8, 32, LARGE))],
    [
        Comparison("All-reduce and norm, up to 32 tokens", r".*_t(1|8|32)", ["unfused"]),
        Comparison("All-reduce and norm, 8192 tokens", r".*_t8192", ["floor"]),
    ],
)
