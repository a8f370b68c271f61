"""Saves a plot so that the same results give the same bytes."""

from __future__ import annotations

from pathlib import Path
from typing import Any


def save_svg(figure: Any, path: Path) -> None:
    from matplotlib import rc_context

    with rc_context({"svg.hashsalt": "warpsmith", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
