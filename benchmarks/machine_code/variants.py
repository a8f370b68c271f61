"""Compiles a product, and reads its variants' names and machine code."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gemm_cases import Shape, shape_of
from benchmarks.results import recorded_cases
from benchmarks.suite import Spec
from tests.cli.tool import compile_to, warpsmith, write_spec
from tests.kernels.quantized import ceil_div

N, K = 4096, 7168


def tile_of(name: str) -> tuple[int, int, int]:
    m, n, k = map(int, name.split("_")[0].split("x"))
    return m, n, k


def number_after(word: str, name: str) -> int:
    match = re.search(rf"_{word}(\d+)", name)
    return int(match[1]) if match else 1


def bits_of(operand: Spec) -> int:
    return {"bf16": 16, "f16": 16, "e3m2": 6, "e2m3": 6, "e2m1": 4, "u4": 4}.get(operand["type"], 8)


@dataclass(frozen=True)
class Variant:
    recipe: Spec
    name: str
    launch: Spec
    listing: str
    ptxas: str

    @property
    def tile(self) -> tuple[int, int, int]:
        return tile_of(self.name)

    @property
    def stages(self) -> int:
        return number_after("stages", self.name)

    @property
    def registers(self) -> str:
        raised = re.search(r"USETMAXREG\.TRY_ALLOC\S* \w+, (0x\w+)", self.listing)
        return f"{self.launch['registers']}" + (f", raised to {int(raised[1], 16)}" if raised else "")

    @property
    def bytes_in_flight(self) -> int:
        """The codes in all stages of one block. Each block of a pair has half of the N side."""
        m, n, k = self.tile
        m_bits, n_bits = (bits_of(self.recipe[side]) for side in ("ba" if "swapped" in self.name else "ab"))
        return self.stages * (m * m_bits + n * n_bits // (2 if "paired" in self.name else 1)) * k // 8

    def shortest_loop(self, pattern: str) -> list[str]:
        """The instructions of the shortest loop in which one matches."""
        instructions: list[str] = []
        labels: dict[str, int] = {}
        loops = []
        for label, instruction in re.findall(
            r"^(\.L\w+):|^\s+/\*\w+\*/\s+(?:@\S+\s+)?(.*;)", self.listing, re.MULTILINE
        ):
            if label:
                labels[label] = len(instructions)
                continue
            instructions.append(instruction)
            if (target := re.match(r"BRA.*`\((\S+)\)", instruction)) and target[1] in labels:
                loops.append(instructions[labels[target[1]] :])
        if not (matching := [loop for loop in loops if count(pattern, loop)]):
            raise ValueError(f"no loop of {self.name} holds {pattern}")
        return min(matching, key=len)


def count(pattern: str, instructions: Sequence[str]) -> int:
    return sum(bool(re.match(pattern, each)) for each in instructions)


def nvdisasm() -> str:
    """The toolkit's, or else that of NVIDIA's wheel."""
    return shutil.which("nvdisasm") or f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin/nvdisasm"


def variants_of(recipe: Spec, arch: str) -> list[Variant]:
    """Of a dense product. A spill is an error."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec = write_spec(folder, {"name": "k", "op": "gemm", "n": N, "k": K, **recipe})
        bundle = compile_to(folder / "k.wsb", spec, "--strict", arch=arch)
        warpsmith("extract", bundle, "-o", folder)
        (kernel,) = json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"]
        variants = []
        for variant in kernel["variants"]:
            launch = variant["launches"][0]
            cubin = folder / f"{launch['symbol']}.{arch}.cubin"
            listing = subprocess.run([nvdisasm(), "-c", cubin], capture_output=True, text=True, check=True).stdout
            ptxas = re.findall(r"release ([\d.]+)", cubin.read_text("latin-1"))[0]
            variants.append(Variant(recipe, variant["name"], launch, listing, ptxas))
        return variants


def decode_plans(recipe: Spec, arch: str) -> Iterator[tuple[Shape, str, int]]:
    """The benchmark's shapes of up to 16 rows, each with its variant and its pieces of work."""
    shapes = [shape_of(case) for case in recorded_cases("fp8/(dense|contiguous|masked)/.*")]
    for shape in (shape for shape in shapes if shape.rows <= 16):
        with tempfile.TemporaryDirectory() as folder:
            spec = write_spec(Path(folder), {"name": "k", **shape.spec(recipe)})
            tiles = warpsmith("compile", spec, "--arch", arch, "--emit", "tile").stdout
        name = next(name for name in re.findall(r'host\.variant "(\w+)"', tiles) if tile_of(name)[1] >= shape.rows)
        yield shape, name, shape.groups * ceil_div(shape.n, tile_of(name)[0]) * number_after("split", name)


def table(header: str, rows: Sequence[Sequence[object]]) -> str:
    lines = [header.split(" | "), ["---"] * len(header.split(" | ")), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def decode_section(recipes: dict[str, Spec], arch: str, card: str) -> str:
    """With the variants of the first recipe."""
    rows = []
    for plans in zip(*(decode_plans(recipe, arch) for recipe in recipes.values()), strict=True):
        shape, name, _ = plans[0]
        rows.append(
            [shape.layout, shape.groups, shape.rows, shape.n, shape.k, f"`{name}`", *(plan[2] for plan in plans)]
        )
    pieces = " | ".join(f"pieces in {name}" for name in recipes)
    return (
        "\n## Decode shapes\n\nA piece of work is one block's share of one tile. The tokens fit one tile, so each "
        f"weight is in exactly one piece. {card} multiprocessors to fill.\n\n"
    ) + table(f"layout | groups | M | N | K | {next(iter(recipes))} variant | {pieces}", rows)
