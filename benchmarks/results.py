"""Result files, and the peers' recorded times."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "results"
RECORDED = json.loads((Path(__file__).parent / "recorded_peers.json").read_text())

Row = dict[str, Any]


def recorded_cases(pattern: str) -> list[str]:
    return [case for case in RECORDED["us"] if re.fullmatch(pattern, case)]


def read_rows(path: Path) -> dict[str, Row]:
    return {row["case"]: row for row in json.loads(path.read_text())} if path.exists() else {}


def write_rows(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]\n")


def peer_times(row: Row) -> dict[str, float]:
    """A time from the same run wins over a recorded one, which counts only on the same model of card."""
    recorded = RECORDED["us"].get(row["case"].partition("@")[0], {}) if row["gpu"] == RECORDED["gpu"] else {}
    return {**recorded, **row["peers"]}
