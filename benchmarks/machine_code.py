"""Writes docs/sm120-machine-code.md: what the SM120 kernels are made of. It needs ptxas and nvdisasm, but no GPU.

It fails if a variant spills or lacks the block-scaled MMA.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gemm_cases import Shape, shape_of
from benchmarks.results import recorded_cases
from benchmarks.suite import Spec
from tests.cli.tool import ROOT, compile_to, warpsmith, write_spec
from tests.kernels.gemm_oracle import FP8, MX, gemm
from tests.kernels.quantized import ceil_div, element_bits
from tests.kernels.sm120_oracle import microscaled, nvfp4

FORMATS = {
    "MXFP8": MX,
    "MXFP6": microscaled("e3m2", "e3m2"),
    "MXFP8 by MXFP6": microscaled("e4m3", "e2m3"),
    "MXFP8 by MXFP4": microscaled("e4m3", "e2m1"),
    "MXFP4": microscaled("e2m1", "e2m1"),
    "NVFP4": nvfp4(scale_layout="swizzled_128x4"),
    "FP8, f32 scales": FP8,
}
N, K = 4096, 7168
SMS = 170
# A consumer's stage is one release; the other roles' code has no MMA.
KINDS = {"mma": r"[QO]MMA\.SF\.", "load": r"LDS", "release": r"SYNCS\.ARRIVE"}


@dataclass(frozen=True)
class Variant:
    name: str
    tile_n: int
    stages: int
    registers: str
    shared_bytes: int
    stage_bytes: int
    # Both are of one warp and one stage.
    step: dict[str, float]
    needed_mmas: int
    ptxas: str


def tile_of(name: str) -> tuple[int, int, int]:
    m, n, k = map(int, name.split("_")[0].split("x"))
    return m, n, k


def number_after(word: str, name: str) -> int:
    match = re.search(rf"_{word}(\d+)", name)
    return int(match[1]) if match else 1


def nvdisasm() -> str:
    """The toolkit's, or else that of NVIDIA's wheel."""
    return shutil.which("nvdisasm") or f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin/nvdisasm"


def main_loop(listing: str) -> list[str]:
    """The instructions of the shortest loop that has a block-scaled MMA."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*\w+\*/\s+(?:@\S+\s+)?(.*;)", listing, re.MULTILINE):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (target := re.match(r"BRA.*`\((\S+)\)", instruction)) and target[1] in labels:
            loops.append(instructions[labels[target[1]] :])
    with_mma = [loop for loop in loops if any(re.match(KINDS["mma"], each) for each in loop)]
    if not with_mma:
        raise ValueError("no loop holds a block-scaled MMA")
    return min(with_mma, key=len)


def count_step(listing: str) -> dict[str, float]:
    loop = main_loop(listing)
    counts = Counter(kind for each in loop for kind, pattern in KINDS.items() if re.match(pattern, each))
    counts["other"] = len(loop) - counts["mma"] - counts["load"]
    return {kind: counts[kind] / counts["release"] for kind in ("mma", "load", "other")}


def describe(recipe: Spec, name: str, launch: Spec, cubin: Path) -> Variant:
    listing = subprocess.run([nvdisasm(), "-c", cubin], capture_output=True, text=True, check=True).stdout
    m, n, k = tile_of(name)
    a_bits, b_bits = element_bits(recipe["a"]), element_bits(recipe["b"])
    tokens, weights = (n, m) if "swapped" in name else (m, n)
    raised = re.search(r"USETMAXREG\.TRY_ALLOC\S* \w+, (0x\w+)", listing)
    consumer_warps = (launch["threads"] - 1) // 128 * 4
    return Variant(
        name=name,
        tile_n=n,
        stages=number_after("stages", name),
        registers=f"{launch['registers']}" + (f", raised to {int(raised[1], 16)}" if raised else ""),
        shared_bytes=launch["shared_bytes"],
        stage_bytes=(tokens * a_bits + weights * b_bits) * k // 8,
        step=count_step(listing),
        needed_mmas=m * n * k // (16 * 8 * (64 if a_bits == b_bits == 4 else 32)) // consumer_warps,
        ptxas=re.findall(r"release ([\d.]+)", cubin.read_text("latin-1"))[0],
    )


def study(recipe: Spec, arch: str = "sm_120a") -> list[Variant]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec = write_spec(folder, {"name": "k", **gemm(N, K, recipe)})
        bundle = compile_to(folder / "k.wsb", spec, "--strict", arch=arch)
        warpsmith("extract", bundle, "-o", folder)
        (kernel,) = json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"]
        launches = {variant["name"]: variant["launches"][0] for variant in kernel["variants"]}
        return [
            describe(recipe, name, launch, folder / f"{launch['symbol']}.{arch}.cubin")
            for name, launch in launches.items()
        ]


def decode_plans(recipe: Spec) -> Iterator[tuple[Shape, str, int]]:
    """The benchmark's shapes of up to 16 rows, each with its variant and its pieces of work."""
    shapes = [shape_of(case) for case in recorded_cases("fp8/(dense|contiguous|masked)/.*")]
    for shape in (shape for shape in shapes if shape.rows <= 16):
        with tempfile.TemporaryDirectory() as folder:
            spec = write_spec(Path(folder), {"name": "k", **shape.spec(recipe)})
            tiles = warpsmith("compile", spec, "--arch", "sm_120a", "--emit", "tile").stdout
        name = next(name for name in re.findall(r'host\.variant "(\w+)"', tiles) if tile_of(name)[1] >= shape.rows)
        yield shape, name, shape.groups * ceil_div(shape.n, tile_of(name)[0]) * number_after("split", name)


def table(header: str, rows: Sequence[Sequence[object]]) -> str:
    lines = [header.split(" | "), ["---"] * len(header.split(" | ")), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def variant_row(variant: Variant) -> list[object]:
    return [
        f"`{variant.name}`",
        *(f"{count:g}" for count in variant.step.values()),
        variant.registers,
        variant.stages,
        variant.stages * variant.stage_bytes,
        variant.shared_bytes,
    ]


def page() -> str:
    studies = {name: study(recipe) for name, recipe in FORMATS.items()}
    release = studies["MXFP8"][0].ptxas
    text = (
        "# SM120 machine code\n\n"
        f"`python -m benchmarks.machine_code` writes this page from what ptxas {release} makes for sm_120a. These are "
        "counts, not timings: [no kernel has run on an SM120 card](sm120.md).\n\n"
        f"## The main loop\n\nThe kernel is dense, with N = {N}, K = {K} and bf16 output. A variant is named for its "
        "tile, M side by N side by K. Instructions are those of one consumer warp for one stage. Every MMA is "
        "block-scaled, and no variant spills. The bytes in flight are the codes in all stages of one block.\n"
    )
    header = "variant | MMA | shared loads | other | registers | stages | bytes in flight | shared bytes"
    for name, variants in studies.items():
        text += f"\n### {name}\n\n" + table(header, [variant_row(variant) for variant in variants])
    rows = [
        [shape.layout, shape.groups, shape.rows, shape.n, shape.k, f"`{name}`", pieces, fp4_pieces]
        for (shape, name, pieces), (_, _, fp4_pieces) in zip(decode_plans(MX), decode_plans(nvfp4()), strict=True)
    ]
    return (
        f"{text}\n## Decode shapes\n\nA piece of work is one block's share of one tile. The tokens fit one tile, so "
        f"each weight is in exactly one piece. An RTX 5090 has {SMS} multiprocessors to fill.\n\n"
    ) + table("layout | groups | M | N | K | MXFP8 variant | pieces | pieces in NVFP4", rows)


if __name__ == "__main__":
    (ROOT / "docs/sm120-machine-code.md").write_text(page())
