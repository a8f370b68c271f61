"""`verify` runs every launch, and names what it could not run or check."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.cli.tool import compile_to, warpsmith, write_spec
from tests.kernels.mutation import mutated

TOKENS, BLOCKS = ({"type": "e4m3", "block": [rows, 128], "scale": "f32"} for rows in (1, 128))
MXFP8 = {"type": "e4m3", "block": [1, 32], "scale": "ue8m0"}
MERGE = {"op": "merge_states", "head_dim": 64, "dtype": "bf16", "lse_base": "2"}
GEMM = {"op": "scaled_gemm", "n": 64, "k": 128, "a": MXFP8, "b": MXFP8}
LAYER = {"op": "moe_layer", "hidden": 128, "intermediate": 128, "routed": {"experts": 2, "top_k": 2}}
STAGES = """fuse.kernel @k(%x: tensor<?x?x8xf32> {dims = ["T", "H"]}) -> (out: tensor<?x?x8xf32> {dims = ["T", "H"]}) {
  %negated = arith.negf %x : tensor<?x?x8xf32>
  %first = fuse.stage "first" %negated : tensor<?x?x8xf32>
  %squares = arith.mulf %first, %first : tensor<?x?x8xf32>
  %inner = fuse.stage "inner" %squares : tensor<?x?x8xf32>
  %out = arith.negf %inner : tensor<?x?x8xf32>
  fuse.return %out : tensor<?x?x8xf32>
}"""


def build(folder, source, arch="sm_90a"):
    path = folder / "k.mlir" if isinstance(source, str) else write_spec(folder, {"name": "k", **source})
    if isinstance(source, str):
        path.write_text(source)
    return compile_to(folder / "k.wsb", path, "--no-cubin", arch=arch)


def launches(bundle):
    (kernel,) = json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"]
    return [launch for variant in kernel["variants"] for launch in variant["launches"]]


def with_trap(bundle, symbol, instruction=rb"griddepcontrol\.wait;"):
    """In place of the first such instruction of one entry point."""
    pattern = rb"(?s)(\.entry %s\(.*?)%s" % (symbol.encode(), instruction)
    trapped = bundle.with_name("trap.wsb")
    trapped.write_bytes(mutated(bundle.read_bytes(), pattern, rb"\1trap;"))
    return trapped


@pytest.mark.parametrize(
    ("entry", "arch"),
    [
        *((MERGE | {"form": form}, "sm_90a") for form in ("pair", "ragged")),
        ({"op": "moe_combine", "hidden": 64, "top_k": 10, "dtype": "bf16"}, "sm_120a"),
        ({"op": "moe_permute", "hidden": 64, "top_k": 2, "experts": 8, "dtype": "bf16"}, "sm_120a"),
        ({"op": "allreduce_rmsnorm", "hidden": 64, "world": 2, "dtype": "bf16"}, "sm_90a"),
        (LAYER | {"a": TOKENS, "b": BLOCKS}, "sm_90a"),
        (LAYER | {"a": MXFP8, "b": MXFP8}, "sm_120a"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.get("form", value["op"]),
)
def test_every_launch_of_an_op_is_run(tmp_path, entry, arch):
    report = warpsmith("verify", build(tmp_path, entry, arch), "--device", "sim", "--strict").stdout
    assert re.search(r"^(\d+) of \1 cases agree with the reference$", report, re.MULTILINE)


@pytest.mark.parametrize("source", [MERGE | {"form": "stacked"}, STAGES], ids=["fast_paths", "stages"])
def test_saved_cases_find_a_trap_in_any_entry_point(tmp_path, source):
    """The stage `inner` has only tensors in the workspace, so no caller's strides can steer it."""
    bundle, cases = build(tmp_path, source), tmp_path / "cases"
    warpsmith("verify", bundle, "--save", cases)
    warpsmith("check", bundle, cases, "--device", "sim", "--strict")
    symbols = {launch["symbol"] for launch in launches(bundle)}
    assert len(symbols) >= 6
    for symbol in symbols:
        assert symbol in warpsmith("check", with_trap(bundle, symbol), cases, "--device", "sim", status=1).stdout


def test_a_repair_is_given_work(tmp_path):
    bundle = build(tmp_path, GEMM | {"schedule": {"swap_ab": True, "tile_m": 64, "tile_n": 32, "widen": True}})
    _prepass, _product, repair = launches(bundle)
    trapped = with_trap(bundle, repair["symbol"], rb"wgmma\.fence[^;]*;")
    (failure,) = re.findall("FAILED.*", warpsmith("verify", trapped, "--device", "sim", status=1).stdout)
    assert " extreme " in failure


def test_a_launch_that_no_case_starts_is_named(tmp_path):
    bundle, cases = build(tmp_path, MERGE | {"form": "stacked"}), tmp_path / "cases"
    warpsmith("verify", bundle, "--save", cases)
    listed = json.loads((cases / "cases.json").read_text())
    (cases / "cases.json").write_text(json.dumps(listed | {"cases": listed["cases"][:1]}))
    missed = re.findall(r"^missed k +no case started (\w+)", warpsmith("check", bundle, cases).stdout, re.MULTILINE)
    assert set() < set(missed) < {launch["symbol"] for launch in launches(bundle)}
    assert "not everything was run" in warpsmith("check", bundle, cases, "--strict", status=1).stderr


def test_an_output_of_which_nothing_is_known_does_not_agree(tmp_path):
    bundle = build(
        tmp_path,
        """fuse.kernel @k(%x: tensor<?xi32>) -> (out: tensor<?xi32>) {
          %zeros = arith.subi %x, %x : tensor<?xi32>
          %out = arith.divsi %x, %zeros : tensor<?xi32>
          fuse.return %out : tensor<?xi32>
        }""",
    )
    report = warpsmith("verify", bundle, "--device", "sim", status=1).stdout
    assert "\nok" not in report
    assert "no case checked any element of out\n0 of 5 cases agree" in report


def saved_inputs(folder, source):
    warpsmith("verify", build(folder, source), "--save", folder / "cases")
    return [load_file(path) for path in sorted(folder.glob("cases/*.inputs.safetensors"))]


def test_a_fast_path_that_static_sizes_rule_out_is_not_stored(tmp_path):
    source = """fuse.kernel @k(%x: tensor<?x3x100xf32> {dims = ["N"]}, %indptr: tensor<?xi32> {dims = ["T+1"]})
        -> (out: tensor<?x3x100xf32>) {
      %out = fuse.segment_reduce max %x by %indptr : tensor<?x3x100xf32>, tensor<?xi32> -> tensor<?x3x100xf32>
      fuse.return %out : tensor<?x3x100xf32>
    }"""
    warpsmith("verify", build(tmp_path, source), "--device", "sim", "--strict")


def test_a_dynamic_width_gets_long(tmp_path):
    cases = saved_inputs(
        tmp_path,
        """fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "W"]}) -> (out: tensor<?xf32>) {
          %out = fuse.reduce max %x dim 1 : tensor<?x?xf32> -> tensor<?xf32>
          fuse.return %out : tensor<?xf32>
        }""",
    )
    assert max(case["x"].shape[1] for case in cases) > 8192


def test_indices_suit_the_op_that_reads_them(tmp_path):
    gathered = saved_inputs(
        tmp_path,
        """fuse.kernel @k(%ids: tensor<?xi32> {dims = ["N"]}, %table: tensor<1000x4xf32>,
            %indptr: tensor<?xi32> {dims = ["T+1"]}) -> (out: tensor<?x4xf32>) {
          %rows = fuse.gather %table[%ids] : tensor<1000x4xf32>, tensor<?xi32> -> tensor<?x4xf32>
          %out = fuse.segment_reduce add %rows by %indptr : tensor<?x4xf32>, tensor<?xi32> -> tensor<?x4xf32>
          fuse.return %out : tensor<?x4xf32>
        }""",
    )[4]
    ids, indptr = gathered["ids"], gathered["indptr"]
    assert ids.max() > 900
    assert ((ids >= 0) & (ids < 1000)).mean() > 0.95
    assert (np.diff(indptr) >= 0).all()
    assert (indptr[0], indptr[-1]) == (0, len(ids))

    places = saved_inputs(
        tmp_path,
        """fuse.kernel @k(%x: tensor<?x4xf32>, %places: tensor<?x2xi32>) -> (out: tensor<?x4xf32> {dims = ["T*3"]}) {
          %out = fuse.scatter %x[%places] rows "T*3" : tensor<?x4xf32>, tensor<?x2xi32>
          fuse.return %out : tensor<?x4xf32>
        }""",
    )[4]["places"]
    assert len(set(places[places >= 0])) == (places >= 0).sum() > 0.8 * places.size
    assert 2 * len(places) < places.max() < 3 * len(places)


def test_no_case_switches_off_all_rows(tmp_path):
    bundle = build(tmp_path, MERGE | {"form": "ragged", "dtype": "f32"})
    for seed in range(4):
        warpsmith("verify", bundle, "--seed", seed, "--save", tmp_path / str(seed))
    cases = [load_file(path) for path in tmp_path.glob("*/*.inputs.safetensors")]
    counts = [case["valid_rows"][0] for case in cases if "valid_rows" in case]
    assert counts
    assert min(counts) > 0
