"""Whole steps of real vLLM engines, with the plug-in and without it, side by side on one card."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.engine import process
from benchmarks.engine.models import CONFIGS, write_config
from benchmarks.results import Row, read_rows, write_rows
from benchmarks.suite import Comparison

BATCHES, ROUNDS = (1, 16, 64, 256), 5
#: The two differ in how they round. Unrelated models would differ by about 1.
MOST_DISAGREEMENT = 0.1
DESCRIPTION = (
    "vLLM 0.35 with `WARPSMITH_ENABLE=1`, against its own choice of kernels in the same run. A decode step has "
    f"{process.CONTEXT} tokens of context, and `prefill` is {process.PREFILL[0]} prompts of {process.PREFILL[1]}. "
    "At `start` the caches of our kernels, Triton and DeepGEMM are filled and that of `torch.compile` is empty. "
    "The two engines start side by side."
)
COMPARISONS = [
    Comparison("vLLM, a decode step of a MoE model", r"engine/vllm/(qwen3_30b_fp8|gpt_oss_20b)_b\d+", ["stock"]),
    Comparison("vLLM, a decode step of a dense model", r"engine/vllm/qwen3_8b_fp8_b\d+", ["stock"]),
    Comparison("vLLM, prefill", r"engine/vllm/.*_prefill", ["stock"]),
    Comparison("vLLM, a start", r"engine/vllm/.*_start", ["stock"]),
]


def _models(options: argparse.Namespace) -> list[str]:
    return [name for name in CONFIGS if re.search(options.only, name)]


def compile_kernels(options: argparse.Namespace) -> None:
    root = options.bundles / "engine"
    for name in _models(options):
        fill = ["fill", "--arch", options.arch, "--vllm", str(write_config(name, root)), "--skip-tokenizer-init"]
        environment = {**os.environ, "WARPSMITH_CACHE": str(root / "cache")}
        subprocess.run([sys.executable, "-m", "warpsmith_plugins.command", *fill], env=environment, check=True)


class Pair:
    """A model's two engines."""

    def __init__(self, name: str, root: Path, scratch: Path) -> None:
        self.name = name
        self.sides = {side: ProcessPoolExecutor(1, get_context("spawn")) for side in ("stock", "ours")}
        ours = {"WARPSMITH_ENABLE": "1", "WARPSMITH_STRICT": "1", "WARPSMITH_CACHE": str(root / "cache")}
        self.starts = {
            side: pool.submit(
                process.start, root / name, BATCHES, {"VLLM_CACHE_ROOT": str(scratch / name / side), **switches}
            )
            for (side, pool), switches in zip(self.sides.items(), ({"WARPSMITH_ENABLE": "0"}, ours), strict=True)
        }

    def each(self, function: Any, *arguments: Any) -> dict[str, Any]:
        """One after the other, so that each has the card alone."""
        return {side: pool.submit(function, *arguments).result() for side, pool in self.sides.items()}

    def disagreement(self, batch: int) -> float:
        stock, ours = self.each(process.log_probabilities, batch).values()
        shared = stock.keys() & ours.keys()
        error = median(abs(stock[key] - ours[key]) for key in shared) if 2 * len(shared) > len(stock) else 1.0
        if not error <= MOST_DISAGREEMENT:
            raise SystemExit(f"{self.name}: at batch {batch} the log-probabilities differ from stock by {error}")
        return round(float(error), 4)

    def row(self, case: str, gpu: str, times: list[dict[str, float]], **others: Any) -> Row:
        stock, ours = (round(median(each[side] for each in times), 1) for side in self.sides)
        row = {"case": f"engine/vllm/{self.name}_{case}", "gpu": gpu, "us": ours, "peers": {"stock": stock}, **others}
        print(row, f"ratio {stock / ours:.3f}", flush=True)
        return row

    def measure(self, gpu: str) -> list[Row]:
        starts = {side: start.result() for side, start in self.starts.items()}
        sizes = {side: each["weight_bytes"] for side, each in starts.items()}
        rows = [self.row("start", gpu, [{side: each["us"] for side, each in starts.items()}], weight_bytes=sizes)]
        for batch in BATCHES:
            # Fewer than the graph's batch, so that it has padding rows.
            error = self.disagreement(max(batch - 3, 4))
            times = [self.each(process.decode_step, batch) for _ in range(ROUNDS)]
            rows.append(self.row(f"b{batch}", gpu, times, log_probability_error=error))
        return [*rows, self.row("prefill", gpu, [self.each(process.prefill) for _ in range(ROUNDS + 1)][1:])]

    def close(self) -> None:
        for pool in self.sides.values():
            pool.shutdown()


def run(options: argparse.Namespace) -> None:
    import torch

    path = options.results / "engine.json"
    rows = read_rows(path)
    with tempfile.TemporaryDirectory() as scratch:
        for name in _models(options):
            pair = Pair(name, (options.bundles / "engine").absolute(), Path(scratch))
            rows |= {row["case"]: row for row in pair.measure(torch.cuda.get_device_name())}
            write_rows(path, list(rows.values()))
            pair.close()
