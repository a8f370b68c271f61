"""What each release wrote, in today's compiler. ctest runs each release's client on its bundle."""

import json
from pathlib import Path

import pytest

from tests.cli.tool import warpsmith, write_spec

HERE = Path(__file__).parent


def tiles(folder, spec, *flags):
    done = warpsmith("compile", write_spec(folder, {"name": "k", **spec}), "--arch", "sm_90a", "--emit", "tile", *flags)
    assert not done.stderr
    return done.stdout


def test_the_bundle_of_0_2_agrees_with_its_stored_ir_in_every_launch():
    report = warpsmith("verify", HERE / "0.2/kernels.wsb", "--device", "sim", "--strict").stdout
    assert all(name in report for name in ("halve", "shares", "product", "all_reduce"))


def test_the_tuning_file_of_0_1_applies(tmp_path):
    """`tune` wrote it on an H200."""
    path = HERE / "format1.tuning.json"
    [entry] = json.loads(path.read_text())["kernels"]
    assert tiles(tmp_path, entry["spec"], "--tuning", path).count('host.variant "tuned_') == len(entry["ranges"])


@pytest.mark.parametrize("stage", ["gate_up", "down"])
def test_the_tuning_file_of_0_2_applies_to_stages(tmp_path, stage):
    """`tune` wrote it on the simulator."""
    path = HERE / "0.2/tuning.json"
    layer = json.loads(path.read_text())["kernels"][0]["spec"]
    assert f'stage = "{stage}", stage_variant = "tuned_' in tiles(tmp_path, layer, "--tuning", path)


def test_the_rates_of_0_2_apply(tmp_path):
    spec = json.loads((HERE / "format1.tuning.json").read_text())["kernels"][0]["spec"]
    assert tiles(tmp_path, spec, "--rates", HERE / "0.2/rates.json") != tiles(tmp_path, spec)
