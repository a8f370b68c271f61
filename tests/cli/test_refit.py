"""The GEMM's plans follow the card: `refit` finds its rates, and `compile --rates` plans by them."""

import json
import math

import pytest

from tests.cli.tool import warpsmith, write_spec
from tests.kernels.gemm_oracle import gemm

SPEC = gemm(1024, 2048)
CARD = {"format": 1, "arch": "sm_90a", "sms": 132}
TILES = [(64, 32), (64, 64), (64, 128), (128, 64), (128, 128), (128, 256)]


def write(folder, name, content):
    (folder / name).write_text(json.dumps(content))
    return folder / name


def compiled(folder, *flags, status=0):
    source = write_spec(folder, {"name": "k", **SPEC})
    return warpsmith("compile", source, "--arch", "sm_90a", "--emit", "tile", *flags, status=status)


def timings_of_a_card_with_a_slow_l2():
    """Each wave takes as long as its tiles' rows need to arrive."""
    return [
        {
            "size": rows,
            "schedule": {"swap_ab": False, "tile_m": m, "tile_n": n},
            "us": 2 + math.ceil(math.ceil(rows / m) * (1024 // n) / 132) * (m + n) / 12,
        }
        for rows in (128, 256, 512, 1024, 2048, 4096)
        for m, n in TILES
    ]


def worst_regret(report):
    return float(report.split(", and ")[1].split()[0])


def test_a_refit_ranks_the_plans_of_another_card(tmp_path):
    timings = write(
        tmp_path, "t.json", CARD | {"kernels": [{"spec": SPEC, "timings": timings_of_a_card_with_a_slow_l2()}]}
    )
    assert worst_regret(warpsmith("refit", timings, "-o", tmp_path / "rates.json").stdout) == 1
    rates = json.loads((tmp_path / "rates.json").read_text())["rates"]
    # A row of 2048 bytes in 1/12 us, at 1755 MHz.
    assert min(rates["l2_bytes"], rates["shared_l2_bytes"]) == pytest.approx(2048 * 12 / 1755, rel=0.25)
    assert compiled(tmp_path, "--rates", tmp_path / "rates.json").stdout != compiled(tmp_path).stdout


def test_tune_writes_the_timings_that_refit_reads(tmp_path):
    source = write_spec(tmp_path, {"name": "k", **gemm(64, 128)})
    warpsmith("compile", source, "--arch", "sm_90a", "--no-cubin", "--candidates", "-o", tmp_path / "k.wsb")
    flags = ("--device", "sim", "--up-to", "8", "--timings", tmp_path / "t.json")
    warpsmith("tune", tmp_path / "k.wsb", "-o", tmp_path / "tuning.json", *flags)
    assert "dense 1 x 64 x 128" in warpsmith("refit", tmp_path / "t.json").stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arch": "sm_120a"}, "arch: sm_120a is no architecture of --arch that has a cost model"),
        ({"sms": 0}, "sms"),
        ({"rates": {"l2_byte": 3}}, "l2_bytes"),
        ({"rates": {"l2_bytes": 0}}, "rates.l2_bytes"),
        ({"rates": {"idle_relief": 1}}, "idle_relief is below 1"),
    ],
)
def test_wrong_rates_name_their_fault(tmp_path, changes, message):
    assert message in compiled(tmp_path, "--rates", write(tmp_path, "r.json", CARD | changes), status=1).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernels": None}, "has a list of `kernels`"),
        ({"kernels": []}, "none of these timings"),
        ({"arch": "sm_80"}, "follow no cost model"),
        ({"kernels": [{"spec": SPEC}]}, "kernels[0]: an entry needs a `spec` and a list of `timings`"),
        (
            {"kernels": [{"spec": SPEC, "timings": [{"size": 8, "schedule": {"tile_m": 72}, "us": 1}]}]},
            "tile_m must be",
        ),
    ],
)
def test_wrong_timings_name_their_fault(tmp_path, changes, message):
    timings = write(tmp_path, "t.json", CARD | {"kernels": []} | changes)
    assert message in warpsmith("refit", timings, status=1).stderr
