"""Compiles random specs and programs, and holds them against the reference interpreter.

    python -m tests.generated.fuzz 0 2000 --keep failures/

A seed and an architecture always give the same case.
"""

import argparse
import collections
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from random import Random

from tests.cli.tool import warpsmith
from tests.generated.programs import random_program, random_segment_program
from tests.generated.specs import random_entry

ARCHS = ("sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a")


def write_case(seed, folder, arch):
    """Of six seeds, two give a spec and one a program over segments."""
    if seed % 3 == 0:
        path, text = folder / f"{seed}.json", json.dumps({"kernels": [random_entry(Random(seed), f"seed{seed}", arch)]})
    else:
        path, text = (
            folder / f"{seed}.mlir",
            (random_segment_program if seed % 6 == 1 else random_program)(Random(seed), f"seed{seed}"),
        )
    path.write_text(text)
    return path


def try_case(seed, folder, arch=None, device="sim", cubins=False):
    """Returns "agrees", "refused" or "failed", and what was printed."""
    arch = arch or ARCHS[seed % len(ARCHS)]
    source, bundle = write_case(seed, folder, arch), folder / f"{seed}.wsb"
    flags = ("--arch", arch, *(() if cubins else ("--no-cubin",)))
    done = warpsmith("compile", source, "-o", bundle, *flags, status=None)
    if done.returncode:
        # A program may have no schedule. It is then told so at one of its ops, and no verifier of ours trips.
        is_clean = re.match(rf"{re.escape(str(source))}:\d+:\d+: ", done.stderr) and not re.search(
            r"'(tile|llvm|host)\.|ptxas", done.stderr
        )
        return "refused" if done.returncode == 1 and source.suffix == ".mlir" and is_clean else "failed", done.stderr
    special = ("--special-values",) if seed // 6 % 2 else ()
    done = warpsmith("verify", bundle, "--device", device, "--seed", seed, *special, status=None)
    return "failed" if done.returncode else "agrees", done.stdout + done.stderr


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--arch", help="by default, each in turn")
    parser.add_argument("--device", default="sim")
    parser.add_argument("--cubins", action="store_true", help="also run ptxas")
    parser.add_argument("--keep", type=Path, help="a folder for the cases that fail or are refused")
    options = parser.parse_args()
    tally = collections.Counter()
    for seed in range(options.first, options.first + options.count):
        with tempfile.TemporaryDirectory() as folder:
            verdict, output = try_case(seed, Path(folder), options.arch, options.device, options.cubins)
            tally[verdict] += 1
            if verdict != "agrees":
                lines = [line for line in output.splitlines() if not line.startswith(("ok", "running"))]
                print(f"seed {seed} {verdict}:", *lines[:1], flush=True)
                if options.keep:
                    shutil.copytree(folder, options.keep, dirs_exist_ok=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(tally.items())))
    sys.exit(1 if tally["failed"] else 0)


if __name__ == "__main__":
    main()
