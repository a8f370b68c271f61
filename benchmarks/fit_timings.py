"""Takes the timings that the GEMM's built-in cost model is fitted to, with operands as the benchmarks have them.

python -m benchmarks.fit_timings compile           # needs the compiler
python -m benchmarks.fit_timings run timings.json  # needs a GPU; then: warpsmith refit timings.json -o rates.json
"""

from __future__ import annotations

import argparse
import functools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import gemm_cases
from benchmarks.gemm_cases import MX128, Shape
from benchmarks.suite import Arguments, Spec
from benchmarks.tensors import cold_copies, empty
from tests.cli.tool import COMPILER
from tests.kernels.gemm_oracle import FP8, MX

GATED = {"epilogue": {"gate": {}, "quantize": FP8["a"]}}


def gemm(recipe: Spec, n: int, k: int, layout: str = "dense", groups: int = 1) -> Spec:
    return Shape(layout, groups, 0, n, k).spec(recipe)


# No benchmark has any of these shapes.
SPECS = [
    *(gemm(FP8, n, k) for n, k in [(896, 2048), (1536, 5120), (3584, 7168), (4608, 2560), (6144, 1536), (14336, 3584)]),
    gemm(FP8, 2048, 3072, "offsets", 64) | GATED,
    gemm(FP8, 3072, 1024, "offsets", 64),
    gemm(FP8, 768, 5120, "offsets", 160) | GATED,
    gemm(FP8, 5120, 384, "offsets", 160),
    gemm(FP8, 2560, 1536, "masked", 48),
    gemm(FP8, 1536, 2560, "contiguous", 6),
    gemm(MX, 3584, 3072),
    gemm(MX, 1536, 2048, "contiguous", 6),
    gemm(MX128, 3072, 2560, "masked", 24),
]


def compile_candidates(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, spec in enumerate(SPECS):
        source = folder / f"{index}.json"
        source.write_text(json.dumps({"kernels": [{"name": "k", **spec}]}))
        flags = ["--arch", "sm_90a", "--candidates", "-o", str(source.with_suffix(".wsb"))]
        subprocess.run([COMPILER, "compile", source, *flags], check=True)


def grouping(spec: Spec, size: int) -> Arguments:
    import torch

    groups = spec["groups"]
    if spec["layout"] == "offsets":
        counts = torch.bincount(torch.randint(1, groups + 1, (size,)), minlength=groups + 1)
        return {"offsets": counts.cumsum(0).int().cuda()}
    rows = size if spec["layout"] == "masked" else size // groups
    return gemm_cases.routing_of(Shape(spec["layout"], groups, rows, spec["n"], spec["k"]))


def calls_at(spec: Spec, size: int, weights: list[Arguments]) -> list[Arguments]:
    rows = (spec["groups"], size) if spec["layout"] == "masked" else (size,)
    scales = gemm_cases.random_scales(rows, spec["k"], spec["a"])
    tensors = {
        "a": gemm_cases.random_codes(*rows, spec["k"]),
        "a_scale": scales if spec["layout"] == "offsets" else gemm_cases.mn_major(scales),
        **grouping(spec, size),
    }
    if "epilogue" in spec:
        tensors["q"] = empty(*rows, spec["n"] // 2, dtype="float8_e4m3fn")
        tensors["q_scale"] = empty(*rows, spec["n"] // 256, dtype="float32")
    else:
        tensors["out"] = empty(*rows, spec["n"])
    return [tensors | copy for copy in weights]


def timings_of(spec: Spec, bundle: Any) -> Iterator[dict[str, Any]]:
    from benchmarks.timing import rough_microseconds

    rows = (spec["n"],) if spec["layout"] == "dense" else (spec["groups"], spec["n"])
    b, b_scale = gemm_cases.random_codes(*rows, spec["k"]), gemm_cases.random_scales(rows, spec["k"], spec["b"])
    weights = cold_copies(min(b.nbytes, 8 * spec["n"] * spec["k"]), b=b, b_scale=b_scale)
    own, *candidates = sorted(bundle.values(), key=lambda kernel: int(kernel.name.partition("#")[2]))
    for size in (trial["size"] for trial in own.spec["trials"]):
        # A size that no tile divides shows what the last one costs.
        for rows_given in {size, size - size // 6} if spec["layout"] == "dense" else {size}:
            calls = calls_at(spec, rows_given, weights)
            for kernel in candidates:
                if any(trial["size"] == size for trial in kernel.spec["trials"]):
                    us = rough_microseconds(functools.partial(kernel, pdl=False), calls)
                    routed = spec["layout"] == "offsets"
                    yield {"size": rows_given, "schedule": kernel.spec["schedule"], "us": us, "routed": routed}


def run(folder: Path, output: Path) -> None:
    import torch
    import warpsmith

    card = torch.cuda.get_device_properties(0)
    kernels = [
        {"spec": spec, "timings": list(timings_of(spec, warpsmith.load(folder / f"{index}.wsb")))}
        for index, spec in enumerate(SPECS)
    ]
    header = {"format": 1, "arch": "sm_90a", "gpu": card.name, "sms": card.multi_processor_count}
    output.write_text(json.dumps(header | {"kernels": kernels}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("compile", "run"))
    parser.add_argument("output", type=Path, nargs="?", default=Path("timings.json"))
    parser.add_argument("--bundles", type=Path, default=Path("build/fit_timings"))
    options = parser.parse_args()
    if options.command == "compile":
        compile_candidates(options.bundles)
    else:
        run(options.bundles, options.output)


if __name__ == "__main__":
    main()
