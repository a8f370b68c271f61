"""Compiles random specs and programs, and holds them against the reference interpreter.

    python -m tests.generated.fuzz 0 2000 --keep failures/

A seed and the architectures always give the same kernel.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.cli.tool import warpsmith
from tests.generated.choices import EMULATED, MATMUL_ARCHS
from tests.generated.long_rows import long_rows
from tests.generated.mixed import mixed, uncut
from tests.generated.programs import BY_SCHEDULE
from tests.generated.specs import OPS, random_entry
from tests.generated.tally import Tally

PROGRAMS = BY_SCHEDULE | {"mixed": mixed, "uncut": uncut, "long_rows": long_rows}
ARCHS = ("sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a")
MATMULS = ("scaled_gemm", "moe_layer", "matmul", "wild", "uncut")
# Seeds take these in turn.
GENERATORS = (
    *OPS,
    *PROGRAMS,
    *["rows"] * 6,
    *["segments"] * 2,
    "matmul",
    "scaled_gemm",
    "moe_route",
    "sort",
    "wild",
    "mixed",
)


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """One of "agrees", "refused" and "failed", or "partial" if no element was wrong but something went unchecked."""
    output: str


@dataclass(frozen=True)
class Trial:
    seed: int
    archs: tuple = ARCHS

    @property
    def generator(self):
        return GENERATORS[self.seed % len(GENERATORS)]

    @property
    def arch(self):
        able = [arch for arch in self.archs if self.generator not in MATMULS or arch in MATMUL_ARCHS] or self.archs
        # Each generator meets each architecture, even if their numbers have a common factor.
        return able[sum(divmod(self.seed, len(GENERATORS))) % len(able)]

    @property
    def name(self):
        return f"{self.generator}_{self.seed}"

    def write(self, folder):
        random, arch = Random(self.seed), self.arch
        if self.generator in ("scaled_gemm", "matmul") and arch == "sm_90a" and random.random() < 0.2:
            arch = EMULATED
        if self.generator in PROGRAMS:
            path, text = folder / f"{self.name}.mlir", PROGRAMS[self.generator](random, arch).text(self.name)
        else:
            entry = random_entry(random, self.name, arch, self.generator)
            path, text = folder / f"{self.name}.json", json.dumps({"kernels": [entry]})
        path.write_text(text)
        return path

    def may_refuse(self, source, message):
        """A program or a pinned schedule may have no plan. It is then told so at a place in its own text, and no
        verifier of a later level trips."""
        is_free = source.suffix == ".json" and '"schedule": {}' in source.read_text()
        if is_free and (self.generator not in MATMULS or self.arch in MATMUL_ARCHS):
            return False
        if self.generator == "uncut" and "stage" in message.partition("\n")[0]:
            return False
        is_placed = re.match(rf"{re.escape(str(source))}:\d+:\d+: ", message)
        return is_placed and not re.search(r"'(tile|llvm|nvvm|host|scf)\.|ptxas", message)

    def run(self, folder, device="sim", cubins=False, record=False):
        """With `record`, the cases stay in `folder`, beside the bundle."""
        source, bundle = self.write(folder), folder / f"{self.name}.wsb"
        flags = ("--arch", self.arch, "--jobs", 1, *(() if cubins else ("--no-cubin",)))
        done = warpsmith("compile", source, "-o", bundle, *flags, status=None)
        if done.returncode:
            is_clean = done.returncode == 1 and self.may_refuse(source, done.stderr)
            return Outcome("refused" if is_clean else "failed", done.stderr)
        random = Random(f"{self.seed} inputs")
        draws = ("--seed", self.seed, *["--special-values"] * (random.random() < 0.5))
        runs = ("--device", device, "--strict", *["--strides"] * (random.random() < 0.3))
        if not record:
            done = warpsmith("verify", bundle, *draws, *runs, status=None)
        elif not (done := warpsmith("verify", bundle, *draws, "--save", folder / self.name, status=None)).returncode:
            done = warpsmith("check", bundle, folder / self.name, *runs, status=None)
        is_partial = re.search("^(missed|unsure)", done.stdout, re.MULTILINE) and "FAILED" not in done.stdout
        verdict = {0: "agrees", 1: "partial" if is_partial else "failed"}.get(done.returncode, "failed")
        return Outcome(verdict, done.stdout + done.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--arch", default=",".join(ARCHS), help="one, or several to take in turn")
    parser.add_argument("--only", nargs="+", choices=sorted(set(GENERATORS)), help="skip the other generators' seeds")
    parser.add_argument("--device", default="sim")
    parser.add_argument("--cubins", action="store_true", help="also run ptxas")
    parser.add_argument("--keep", type=Path, help="a folder for the kernels that fail")
    parser.add_argument(
        "--record", type=Path, help="a folder for the kernels that agree and their cases; see replay.py"
    )
    options = parser.parse_args()
    tally = Tally()
    for seed in range(options.first, options.first + options.count):
        trial = Trial(seed, tuple(options.arch.split(",")))
        if options.only and trial.generator not in options.only:
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = trial.run(Path(folder), options.device, options.cubins, bool(options.record))
            except subprocess.TimeoutExpired as error:
                outcome = Outcome("failed", str(error))
            tally.add(trial.name, outcome.verdict, outcome.output)
            if outcome.verdict != "agrees":
                lines = [line for line in outcome.output.splitlines() if not line.startswith(("ok", "running"))]
                print(f"{trial.name} {trial.arch} {outcome.verdict}:", *lines[:1], flush=True)
            if kept := {"failed": options.keep, "agrees": options.record}.get(outcome.verdict):
                shutil.copytree(folder, kept, dirs_exist_ok=True)
    print(tally)
    sys.exit(1 if tally.failed else 0)


if __name__ == "__main__":
    main()
