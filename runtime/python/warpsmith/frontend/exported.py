"""What `warpsmith compile FILE.pt2` runs."""

import logging
import sys
from pathlib import Path

import torch

from warpsmith._errors import CompileError
from warpsmith.frontend.source import Line, identifier
from warpsmith.frontend.translate import Names, translate


def main(source: str, target: str) -> None:
    """Writes the IR of a kernel that is named as the file is."""
    # Its loader logs a traceback before it raises.
    logging.disable(logging.WARNING)
    try:
        with open(source, "rb") as file:
            program = torch.export.load(file)
    except OSError as error:
        sys.exit(f"cannot read it: {error.strerror}")
    except Exception as error:
        sys.exit(f"torch {torch.__version__} cannot load it as an exported program: {error}")
    try:
        Path(target).write_text(translate(program, Names(identifier(Path(source).stem), Line(source, 0)))[0])
    except CompileError as error:
        sys.exit(str(error))
