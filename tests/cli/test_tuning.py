import json
import re

import numpy as np
import pytest
import warpsmith as runtime

from tests.cli.tool import EXAMPLES, warpsmith, write_spec
from tests.kernels.arrays import blank
from tests.kernels.gemm_oracle import FP8

QUANTIZE = {"op": "quantize", "width": 512, "dtype": "f32", "to": {"type": "e4m3", "block": [1, 128], "scale": "f32"}}
RANGES = [{"from": 3, "to": 8, "schedule": {"row_threads": 8}}, {"from": 20, "schedule": {"streaming": True}}]


def compile_with(folder, *flags, spec=QUANTIZE, status=0):
    source = write_spec(folder, {"name": "k", **spec})
    return warpsmith("compile", source, "--arch", "sm_90a", "--no-cubin", "-o", folder / "k.wsb", *flags, status=status)


def write_tuning(folder, *, version=1, **changes):
    entry = {"arch": "sm_90a", "spec": QUANTIZE, "ranges": RANGES} | changes
    (folder / "tuning.json").write_text(json.dumps({"format": version, "kernels": [entry]}))
    return folder / "tuning.json"


def chosen(folder, rows):
    kernel = runtime.load(folder / "k.wsb")["k"]
    x = np.ones((rows, 512), np.float32)
    outputs = kernel.run(x=x)
    assert (outputs["q"].astype(float) == 448).all()
    return kernel.plan(x=x, **outputs).variant.name


def test_ranges_choose_the_tuned_variants(tmp_path):
    compile_with(tmp_path, "--tuning", write_tuning(tmp_path))
    tuned = [rows for rows in (1, 2, 3, 8, 9, 19, 20, 300) if chosen(tmp_path, rows).startswith("tuned_")]
    assert tuned == [3, 8, 20, 300]


def test_a_file_as_people_save_it_gives_the_same_bundle(tmp_path):
    compile_with(tmp_path, "--tuning", write_tuning(tmp_path))
    plain = (tmp_path / "k.wsb").read_bytes()
    spec = QUANTIZE | {"width": 512.0, "dtype": "F32", "to": QUANTIZE["to"] | {"type": "float8_e4m3fn"}}
    entry = {"ranges": [RANGES[0], RANGES[1] | {"to": None}], "gpu": None, "spec": spec, "arch": "9.0a"}
    other = tmp_path / "调优 1.json"
    other.write_text(json.dumps({"kernels": [entry], "format": 1.0}, indent=1), encoding="utf-16", newline="\r\n")
    compile_with(tmp_path, "--tuning", other)
    assert (tmp_path / "k.wsb").read_bytes() == plain


def test_tune_writes_a_file_that_compile_reads(tmp_path):
    # The pin is the worst for the simulator, whose clock counts instructions, so some candidate must win.
    spec = QUANTIZE | {"schedule": {"run": 1}}
    compile_with(tmp_path, "--candidates", spec=spec)
    report = warpsmith("tune", tmp_path / "k.wsb", "-o", tmp_path / "t.json", "--device", "sim", "--up-to", "16").stdout
    [entry] = json.loads((tmp_path / "t.json").read_text())["kernels"]
    [winner] = entry["ranges"]
    assert (winner["from"], winner["to"]) == (1, 16)
    assert json.dumps(winner["schedule"], separators=(",", ":")) in report

    assert not compile_with(tmp_path, "--tuning", tmp_path / "t.json", spec=spec).stderr
    assert [chosen(tmp_path, rows).startswith("tuned_") for rows in (16, 17)] == [True, False]


def tuned_launches(folder, source, *flags):
    """The entry points that a file from `tune` adds, once the first candidate that it timed is made the winner."""
    bundle, timings, tuning = folder / "k.wsb", folder / "timings.json", folder / "t.json"
    warpsmith("compile", source, "--arch", "sm_90a", "--no-cubin", "--candidates", "-o", bundle)
    warpsmith("tune", bundle, "-o", tuning, "--timings", timings, "--device", "sim", *flags)
    file = json.loads(tuning.read_text())
    for entry, timed in zip(file["kernels"], json.loads(timings.read_text())["kernels"], strict=True):
        entry["ranges"] = [{"to": 4, "schedule": timed["timings"][0]["schedule"]}]
    tuning.write_text(json.dumps(file))
    assert not warpsmith("compile", source, "--arch", "sm_90a", "--no-cubin", "--tuning", tuning, "-o", bundle).stderr
    assert "agree" in warpsmith("verify", bundle, "--device", "sim").stdout
    return re.findall(r"ws_\w*tuned\w*", warpsmith("inspect", bundle).stdout)


def test_tune_reaches_the_stages_of_a_layer(tmp_path):
    router = {"experts": 16, "top_k": 2, "dtype": "f32"}
    layer = {"name": "k", "op": "moe_layer", "route": router, "hidden": 128, "intermediate": 128, **FP8}
    # Each candidate is a whole layer, so pins keep them few.
    few = {"split_k": 1, "blocks_per_sm": 1, "narrowest": 256, "stages": 3}
    names = tuned_launches(
        tmp_path, write_spec(tmp_path, layer | {"schedule": {"gate_up": few, "down": few}}), "--up-to", "4"
    )
    assert {name.partition("_tuned")[0] for name in names} == {"ws_k_gate_up", "ws_k_down"}


def test_tune_reaches_weights_that_are_decoded(tmp_path):
    formats = {"a": {"type": "bf16"}, "b": {"type": "u4", "block": [1, 32], "scale": "bf16"}}
    few = {"split_k": 1, "blocks_per_sm": 1, "stages": 3}
    spec = {"name": "k", "op": "gemm", "n": 64, "k": 128, **formats, "schedule": few}
    assert tuned_launches(tmp_path, write_spec(tmp_path, spec), "--up-to", "16")


def test_the_combine_follows_slabs_at_the_sizes_that_were_tuned(tmp_path):
    layer = {
        "op": "moe_layer",
        "route": {"experts": 4, "top_k": 2, "dtype": "f32"},
        "hidden": 512,
        "intermediate": 128,
        **FP8,
    }
    down = {"tile_m": 128, "tile_n": 128, "slab": 256}
    tuning = write_tuning(tmp_path, spec=layer, ranges=[{"from": 3, "to": 4, "schedule": {"down": down}}])
    bundle = tmp_path / "layer.wsb"
    warpsmith(
        "compile",
        write_spec(tmp_path, layer | {"name": "k"}),
        "--arch",
        "sm_90a",
        "--no-cubin",
        "--tuning",
        tuning,
        "-o",
        bundle,
    )
    kernel = runtime.load(bundle)["k"]
    for tokens, follows in [(2, False), (3, True), (5, False)]:
        shapes = {
            "logits": ((tokens, 4), "f32"),
            "x": ((tokens, 512), "bf16"),
            "out": ((tokens, 512), "bf16"),
            "gate_up": ((4, 256, 512), "e4m3"),
            "gate_up_scale": ((4, 2, 4), "f32"),
            "down": ((4, 512, 128), "e4m3"),
            "down_scale": ((4, 4, 1), "f32"),
        }
        *_, product, combine = kernel.plan(**{name: blank(*shape) for name, shape in shapes.items()}).launches
        assert ("slab256" in product.entry_point, "following" in combine.entry_point) == (follows, follows)


def test_tune_reaches_a_users_ir_until_it_is_edited(tmp_path):
    source = tmp_path / "k.mlir"
    source.write_text((EXAMPLES / "softmax.mlir").read_text())
    assert tuned_launches(tmp_path, source, "--up-to", "16")
    source.write_text(source.read_text().replace("math.exp", "math.exp2"))
    done = warpsmith("compile", source, "--arch", "sm_90a", "--tuning", tmp_path / "t.json", "--emit", "tile")
    assert "has no entry for any" in done.stderr


@pytest.mark.parametrize("changes", [{"arch": "sm_120a"}, {"spec": QUANTIZE | {"width": 256}}])
def test_a_file_for_other_kernels_is_reported(tmp_path, changes):
    assert "has no entry for any" in compile_with(tmp_path, "--tuning", write_tuning(tmp_path, **changes)).stderr
    assert not chosen(tmp_path, 4).startswith("tuned_")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "has format 2, but this warpsmith reads up to format 1"),
        ({"version": "one"}, 'format: a tuning file has the form {"format": 1, ...}, not "one"'),
        ({"arch": "sm_75"}, "kernels[0].arch: there is no architecture sm_75"),
        ({"ranges": [{"from": 9, "to": 8}]}, "kernels[0].ranges[0].to: 8 is less than `from`"),
        ({"ranges": [{"schedule": {"row_thread": 8}}]}, "row_threads"),
        ({"ranges": [{"schedule": {"row_threads": 24}}]}, "schedule.row_threads is 24"),
    ],
)
def test_a_wrong_file_names_its_fault(tmp_path, changes, message):
    assert message in compile_with(tmp_path, "--tuning", write_tuning(tmp_path, **changes), status=1).stderr


def test_tune_refuses_an_ordinary_bundle(tmp_path):
    compile_with(tmp_path)
    refusal = warpsmith("tune", tmp_path / "k.wsb", "-o", tmp_path / "t.json", "--device", "sim", status=1)
    assert "compile --candidates" in refusal.stderr


def test_batch_invariant_kernels_have_no_candidates(tmp_path):
    refusal = compile_with(tmp_path, "--candidates", spec=QUANTIZE | {"batch_invariant": True}, status=1)
    assert "no kernel here can be tuned" in refusal.stderr
