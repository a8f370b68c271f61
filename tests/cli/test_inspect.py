"""What `inspect` and `plan()` say of launches, and how the commands print text that comes from a file."""

import json
import math
import re

import numpy as np
import pytest
from safetensors.numpy import save_file
from warpsmith import Error, load

from tests.cli.tool import EXAMPLES, ROUTER, compile_to, warpsmith, write_spec


def test_launches_have_their_stage_entry_point_and_grid(tmp_path):
    bundle = compile_to(tmp_path / "k.wsb", EXAMPLES / "class_sums.mlir", "--no-cubin")
    (variant,) = json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"][0]["variants"]
    listed = {launch["symbol"]: launch for launch in variant["launches"]}
    assert {launch["stage"] for launch in listed.values()} == {"group", "last"}
    table = warpsmith("inspect", bundle).stdout
    for symbol, launch in listed.items():
        assert symbol.startswith(f"ws_class_sums_{launch['stage']}_")
        assert re.search(rf" {launch['stage']} +{symbol} +{re.escape('[' + ', '.join(launch['grid']) + ']')}", table)

    kernel, compared = load(bundle)["class_sums"], 0
    for rows, stages in ((3, ["group", "last"]), (500, ["group"] * 3 + ["last"])):
        inputs = {"x": np.zeros((rows, 64), "f4"), "classes": np.zeros((rows, 1), "i4")}
        planned = kernel.plan(**inputs, **kernel.run(**inputs)).launches
        assert [launch.stage for launch in planned] == stages
        for launch in planned:
            entry = listed[launch.entry_point]
            assert (launch.threads, launch.shared_bytes) == (entry["threads"], entry["shared_bytes"])
            assert math.prod(launch.grid) > 0
            if not any("f(" in axis for axis in entry["grid"]):
                compared += 1
                assert launch.grid == tuple(eval(axis.replace("/", "//"), {"T": rows}) for axis in entry["grid"])
    assert compared >= 4


def test_no_command_prints_a_control_character(tmp_path):
    name = "a\x1b[2J\r\nok\x07\x7f\x9b\u202e路"
    shown = r"a\u001b[2J\u000d\u000aok\u0007\u007f\u009b\u202e路"
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, ROUTER | {"name": name}), "--no-cubin")
    save_file({"logits": np.zeros((1, 8), "f4")}, tmp_path / "in")
    save_file({name: np.zeros(1, "f4")}, tmp_path / "wrong")
    warpsmith("verify", bundle, "--save", tmp_path / "cases")
    for status, *command in (
        (0, "inspect", bundle),
        (0, "verify", bundle, "--device", "sim"),
        (0, "check", bundle, tmp_path / "cases", "--device", "sim"),
        (0, "run", bundle, name, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"),
        (1, "run", bundle, name, "--inputs", tmp_path / "wrong", "--outputs", tmp_path / "out"),
        (1, "verify", bundle, "--kernel", "other"),
        (1, "tune", bundle, "-o", tmp_path / "out"),
    ):
        done = warpsmith(*command, status=status)
        assert shown in done.stdout + done.stderr
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    as_json = warpsmith("inspect", bundle, "--json").stdout
    assert as_json.replace("\n", "").isprintable()
    assert json.loads(as_json)["kernels"][0]["name"] == name
    refusal = warpsmith(
        "compile", write_spec(tmp_path, ROUTER | {name: 1}), "--arch", "sm_90a", "--emit", "fuse", status=1
    )
    assert refusal.stderr.replace("\n", "").isprintable()
    with pytest.raises(Error, match=re.escape(shown)):
        load(bundle)[name].run(logits=np.zeros((1, 9), "f4"))
