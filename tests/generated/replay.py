"""Runs what `fuzz --record FOLDER` kept, on a host that has a GPU and `warpsmith-run` but no compiler.

python -m tests.generated.replay FOLDER --device cuda
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cli.tool import ROOT
from tests.generated.tally import Tally


def check(command, bundles):
    """Returns each bundle's lines. They share a process, until one fails: a fault spoils its CUDA context."""
    reports = {}
    while bundles:
        pairs = [path for bundle in bundles for path in (bundle, bundle.with_suffix(""))]
        done = subprocess.run([*command, *pairs], capture_output=True, text=True)
        lines = [line for line in done.stdout.splitlines() if line.startswith(("ok", "FAILED"))]
        while bundles:
            bundle, *bundles = bundles
            own = [line for line in lines if line.split()[1] == bundle.stem]
            if not own or (done.returncode < 0 and own[-1] is lines[-1]):
                own.append(f"FAILED {bundle.stem} with status {done.returncode}: {done.stderr}")
            reports[bundle.stem] = "\n".join(own)
            if "FAILED" in reports[bundle.stem]:
                break
    return reports


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runner", default=ROOT / "build/bin/warpsmith-run")
    parser.add_argument("--jobs", type=int, default=2, help="processes, each with a CUDA context")
    options = parser.parse_args()
    bundles = sorted(options.folder.glob("*.wsb"))
    if not bundles:
        parser.error(f"{options.folder} holds no bundles")

    def check_share(job):
        command = (options.runner, "check", "--device", options.device, *["--strides"] * (job % 2))
        return check(command, bundles[job :: options.jobs])

    tally = Tally()
    with ThreadPoolExecutor(options.jobs) as pool:
        for reports in pool.map(check_share, range(options.jobs)):
            for name, report in reports.items():
                tally.add(name, "failed" if "FAILED" in report else "agrees", report)
                if "FAILED" in report:
                    print(report)
    print(tally)
    sys.exit(1 if tally.failed else 0)


if __name__ == "__main__":
    main()
