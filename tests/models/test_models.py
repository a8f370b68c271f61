"""Searches every interleaving of the Spin models."""

import re
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("collective.pml")
FAULTS = ["ONE_GENERATION", "NO_CLEARING", "NO_FIRST_BARRIER", "NO_SECOND_BARRIER", "ONE_FLAG"]


def errors_found(folder, *defines):
    for command in (["spin", *(f"-D{each}" for each in defines), "-a", MODEL], ["gcc", "-DSAFETY", "-w", "pan.c"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    report = subprocess.run(["./a.out", "-n"], cwd=folder, check=True, capture_output=True, text=True).stdout
    errors = int(re.search(r"errors: (\d+)", report)[1])
    assert errors or not re.search("too small|not completed", report), report
    return errors


@pytest.mark.parametrize(("world", "calls"), [(2, 5), (3, 3)])
def test_no_stale_read_lost_word_or_deadlock(tmp_path, world, calls):
    assert errors_found(tmp_path, f"WORLD={world}", f"CALLS={calls}") == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_each_piece_is_needed(tmp_path, fault):
    assert errors_found(tmp_path, "WORLD=2", f"FAULT_{fault}") > 0
