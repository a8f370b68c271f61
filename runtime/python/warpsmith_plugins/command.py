"""`warpsmith-cache`, which compiles ahead of time what a server would at its start."""

import argparse
import sys
from dataclasses import replace

import warpsmith

from warpsmith_plugins.cache import Cache
from warpsmith_plugins.settings import Settings


def _fill_requests(cache: Cache) -> None:
    for name in cache.requests():
        try:
            cache.build(name)
            print(f"{name}: ready")
        except warpsmith.CompileError as error:
            print(f"{name}: {error}")
            if not cache.refusal(name):
                sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="warpsmith-cache", description="Fills WARPSMITH_CACHE. It needs no GPU.")
    parser.add_argument("command", choices=["fill"])
    parser.add_argument("--arch", required=True, help="the servers' GPU, such as sm_90a")
    parser.add_argument(
        "--vllm",
        nargs=argparse.REMAINDER,
        metavar="ARGUMENT",
        help="a model and the engine's flags, as for `vllm serve`. Without it: the kernels that servers have missed",
    )
    options = parser.parse_args()
    try:
        settings = replace(Settings.from_environment(), arch=options.arch, strict=False)
        if options.vllm is not None:
            from warpsmith_plugins.vllm.rehearsal import rehearse

            print(rehearse(options.vllm, settings))
        else:
            _fill_requests(Cache(settings.cache, options.arch))
    except (ImportError, OSError, RuntimeError, ValueError, warpsmith.Error) as error:
        sys.exit(f"warpsmith-cache: {error}")


if __name__ == "__main__":
    main()
