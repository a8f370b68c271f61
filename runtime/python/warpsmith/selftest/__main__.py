"""Checks and times kernels on this machine, and prints a report.

python -m warpsmith.selftest model.wsb cases            every kernel of a bundle
torchrun --nproc-per-node=gpu -m warpsmith.selftest     the fused all-reduce
"""

import argparse
import importlib.util
import os
import sys

import warpsmith
from warpsmith.selftest import _report


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m warpsmith.selftest", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 4, 16, 61, 256, 1024, 8192])
    bundle = parser.add_argument_group("a bundle")
    bundle.add_argument("path", nargs="?", metavar="BUNDLE")
    bundle.add_argument("cases", nargs="?", metavar="CASES", help="from `warpsmith verify BUNDLE --save CASES`")
    bundle.add_argument("--device", default="cuda", help="cuda:N, or sim for a rehearsal with no times")
    bundle.add_argument("--timeout", type=float, default=600, help="the seconds after which a kernel counts as hung")
    collective = parser.add_argument_group("the all-reduce")
    collective.add_argument("--hidden", type=int, default=7168)
    collective.add_argument("--bundle", help="has the kernels already, for a machine with no compiler")
    return parser


def _has_ranks_on_gpus() -> bool:
    if int(os.environ.get("WORLD_SIZE", "1")) < 2 or importlib.util.find_spec("torch") is None:
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if min(options.tokens) < 1:
        parser.error("token counts must be above 0")
    if options.path is not None:
        try:
            sys.exit(0 if _report.run(options) else 1)
        except warpsmith.Error as error:
            sys.exit(str(error))
    if not _has_ranks_on_gpus():
        parser.error("it needs a bundle, or at least two ranks from torchrun, on GPUs")
    from warpsmith.selftest import _collective

    sys.exit(0 if _collective.run(options) else 1)


if __name__ == "__main__":
    main()
