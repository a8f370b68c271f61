"""A damaged file of tuning, timings or rates is used, or refused with a place. DAMAGED_FILES says how many to try."""

import json
import os
import re
from random import Random

import pytest

from tests.cli.test_refit import CARD
from tests.cli.tool import warpsmith, write_spec
from tests.generated.damage import damaged
from tests.kernels.gemm_oracle import gemm

GEMM = gemm(256, 512)
PINS = {"swap_ab": False, "tile_m": 128, "tile_n": 64, "tile_k": 128, "stages": 3, "split_k": 1, "warpgroups": 2}
PINS |= {"pass_n": 64, "loaders": 1, "blocks_per_sm": 1, "pingpong": False, "multicast_a": False, "raster": 8}
RANGES = [{"from": 1, "to": 8, "schedule": {"swap_ab": True, "tile_m": 64, "tile_n": 8}}, {"from": 9, "schedule": PINS}]
TIMINGS = [{"size": 8, "us": 3.5, "schedule": each["schedule"]} for each in RANGES]
RATES = {"launch": 3000, "fp8_multiplies": 5000, "l2_bytes": 60, "dram_bytes": 20, "unit_overlap": 4, "stage": 50}
RATES |= {"memory_overlap": 2, "stream_overlap": 3, "idle_relief": 0.5, "latency": 1000}
FILES = {
    "tuning": {"format": 1, "kernels": [{"arch": "sm_90a", "spec": GEMM, "ranges": RANGES}]},
    "timings": CARD | {"kernels": [{"spec": GEMM, "timings": TIMINGS}]},
    "rates": CARD | {"rates": RATES},
}


def use(kind, content, folder):
    path = folder / "file.json"
    path.write_text(json.dumps(content))
    if kind == "timings":
        return warpsmith("refit", path, "-o", folder / "rates.json", status=None)
    source = write_spec(folder, {"name": "k", **GEMM})
    return warpsmith("compile", source, "--arch", "sm_90a", "--emit", "tile", f"--{kind}", path, status=None)


@pytest.mark.parametrize("kind", FILES)
def test_damage(kind, tmp_path):
    intact = use(kind, FILES[kind], tmp_path)
    assert (intact.returncode, intact.stderr) == (0, "")
    for seed in range(int(os.environ.get("DAMAGED_FILES", "12"))):
        content = damaged(FILES[kind], Random(seed))
        done = use(kind, content, tmp_path)
        is_refused = done.returncode == 1 and re.match(rf"{tmp_path}/\w+\.json:\d+:\d+: \S", done.stderr)
        is_used = done.returncode == 0 and done.stdout and not re.search(r"\b(nan|INF)\b", done.stdout)
        assert is_refused or is_used, (seed, content, done.stderr)
