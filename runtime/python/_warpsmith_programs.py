"""A wheel's commands. They stand outside the package, since importing that may import torch, which takes seconds."""

import os
import signal
import sys
from pathlib import Path


def _become(name: str) -> None:
    program = Path(__file__).parent / "warpsmith" / "bin" / name
    if not program.exists():
        sys.exit(f"{name}: this wheel holds only the runtime; warpsmith-run inspects and runs bundles")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("WARPSMITH_PYTHON", sys.executable)
    os.execv(program, [name, *sys.argv[1:]])


def compiler() -> None:
    _become("warpsmith")


def language_server() -> None:
    _become("warpsmith-lsp")


def pass_runner() -> None:
    _become("warpsmith-opt")


def runner() -> None:
    _become("warpsmith-run")
