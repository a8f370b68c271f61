"""What a call costs the host: from C against a bare cuLaunchKernelEx, from Python, and for the first time."""

from __future__ import annotations

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.results import write_rows

PROGRAM = Path(__file__).parents[1] / "build/bin/launch_overhead"
FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
SPECS: dict[str, dict[str, Any]] = {
    "route": {"op": "moe_route", "experts": 128, "top_k": 8, "dtype": "bf16", "renormalize": True},
    "norm": {"op": "add_rmsnorm", "hidden": 7168, "dtype": "bf16"},
    "norm_and_quantize": {"op": "add_rmsnorm", "hidden": 7168, "dtype": "bf16", "quantize": FP8},
    "gemm": {"op": "scaled_gemm", "n": 4096, "k": 512, "a": FP8, "b": FP8 | {"block": [128, 128]}},
}
DESCRIPTION = """\
The median time to queue a call with one row and every output. The bare launch has its parameters and tensor maps ready.
The last column runs from `warpsmith.load` to the first result, once CUDA has started.
"""
COLUMNS = {
    "bare_us": "bare `cuLaunchKernelEx`",
    "us": "`warpsmith_launch`",
    "overhead_us": "difference",
    "python_us": "Python, on torch tensors",
    "first_result_ms": "first result (ms)",
}


def compile_kernels(options: argparse.Namespace) -> None:
    import warpsmith

    options.bundles.mkdir(parents=True, exist_ok=True)
    entries = [{"name": name, **spec} for name, spec in SPECS.items()]
    warpsmith.compile(entries, options.arch, options.bundles / "launch.wsb")


def smallest_arguments(kernel: Any) -> dict[str, Any]:
    import torch

    types = {"f32": torch.float32, "bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn, "i32": torch.int32}
    return {
        each.name: torch.zeros([size if isinstance(size, int) else 1 for size in each.shape]).to(
            "cuda", types[each.dtype]
        )
        for each in kernel.arguments
        if each.role == "output" or not each.optional
    }


def time_python(path: Path, name: str) -> dict[str, float]:
    import torch
    import warpsmith

    with warpsmith.load(path) as bundle:
        arguments = smallest_arguments(bundle[name])
    torch.cuda.synchronize()
    start = time.perf_counter()
    kernel = warpsmith.load(path)[name]
    kernel(**arguments)
    torch.cuda.synchronize()
    first = time.perf_counter() - start

    bursts, calls = [], 100
    for _ in range(301):
        start = time.perf_counter()
        for _ in range(calls):
            kernel(**arguments)
        bursts.append((time.perf_counter() - start) / calls)
        torch.cuda.synchronize()
    return {"python_us": round(median(bursts) * 1e6, 3), "first_result_ms": round(first * 1e3, 3)}


def run(options: argparse.Namespace) -> None:
    path, rows = options.bundles / "launch.wsb", []
    for name in SPECS:
        timed = json.loads(subprocess.check_output([PROGRAM, "time", path, name]))
        rows.append({"case": timed.pop("kernel"), "gpu": timed.pop("card"), **timed, **time_python(path, name)})
        print(rows[-1], flush=True)
    write_rows(options.results / "launch.json", rows)
