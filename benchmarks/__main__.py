"""Compiles the benchmarks' kernels, times them on a GPU, or writes the performance page from the results."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks import engine, launch, results
from benchmarks.suite import all_suites


def main() -> None:
    suites = all_suites()
    # These time more than kernels, in ways of their own. `engine` needs vLLM, so it runs only when it is named.
    others = {"launch": launch, "engine": engine}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("command", choices=("compile", "run", "page"))
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join([*suites, *others])}")
    parser.add_argument("--arch", default="sm_90a")
    parser.add_argument("--bundles", type=Path, default=Path("build/benchmarks"), help="from compile, for run")
    parser.add_argument("--baseline", type=Path, metavar="FOLDER", help="earlier bundles, to time beside the others")
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="the folder of SUITE.json")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to take")
    parser.add_argument("--variants", action="store_true", help="also time every variant of each kernel")
    parser.add_argument("--extra", type=Path, metavar="FILE", help='more specs: [{"cases": REGEX, "keys": {...}}]')
    parser.add_argument("--peers", type=Path, action="append", default=[], metavar="FILE", help="a peer plug-in")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*suites, *others}:
        parser.error(f"no suite is called {', '.join(unknown)}")

    if options.command == "page":
        from benchmarks.page import write_page

        write_page(suites, options.results, Path(__file__).parents[1] / "docs")
        return

    from benchmarks.runner import Runner

    for name in others.keys() & (options.suites or ["launch"]):
        (others[name].compile_kernels if options.command == "compile" else others[name].run)(options)
    runner, chosen = Runner(options), [name for name in options.suites or suites if name not in others]
    if options.command == "compile":
        for name in chosen:
            try:
                runner.compile(suites[name])
            except ModuleNotFoundError as error:
                print(f"{name} is left out: it needs {error.name}", file=sys.stderr)
    elif failed := [name for name in chosen if not runner.run(name, suites[name])]:
        sys.exit(f"some cases failed in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
