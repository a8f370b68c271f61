import re

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.cli.tool import EXAMPLES, ROUTER, compile_to, warpsmith, write_spec
from tests.kernels.mutation import mutated


@pytest.mark.parametrize("name", ["demo.json", "softmax.mlir", "silu_quantize.mlir", "sigmoid_topk_gather.mlir"])
def test_examples_agree_and_are_almost_wholly_checked(tmp_path, name):
    bundle = compile_to(tmp_path / "k.wsb", EXAMPLES / name, "--no-cubin")
    report = warpsmith("verify", bundle, "--device", "sim").stdout
    assert re.search(r"^(\d+) of \1 cases agree", report, re.MULTILINE)
    assert all(int(share) <= 10 for share in re.findall(r"(\d+)% unchecked", report))


@pytest.mark.parametrize(
    ("name", "right", "wrong", "output"),
    [
        ("softmax.mlir", "arith.divf %weights, %sums", "arith.divf %weights, %temperatures", "p"),
        ("silu_quantize.mlir", "448.0", "448.01", "q"),
        ("silu_quantize.mlir", "from 768", "from 760", "q"),
        ("silu_quantize.mlir", "arith.divf %blocks, %divisors", "arith.mulf %blocks, %divisors", "q"),
        ("sigmoid_topk_gather.mlir", "fuse.topk %keys", "fuse.topk %sigmoid", "ids"),
        ("sigmoid_topk_gather.mlir", "constant 1.0 :", "constant 1.00002 :", "(ids|scores)"),
        ("sigmoid_topk_gather.mlir", "default = 0.0", "default = 1.0e7", "ids"),
    ],
)
def test_a_planted_fault_is_caught(tmp_path, name, right, wrong, output):
    text = (EXAMPLES / name).read_text()
    assert right in text
    (tmp_path / name).write_text(text.replace(right, wrong))
    good = compile_to(tmp_path / "good.wsb", EXAMPLES / name, "--no-cubin")
    bad = compile_to(tmp_path / "bad.wsb", tmp_path / name, "--no-cubin")
    warpsmith("verify", good, "--save", tmp_path / "cases")
    assert re.search(
        rf"FAILED .* {output}\w*\[", warpsmith("check", bad, tmp_path / "cases", "--device", "sim", status=1).stdout
    )


def compiled(tmp_path, name, text):
    (tmp_path / f"{name}.mlir").write_text(text)
    return compile_to(tmp_path / f"{name}.wsb", tmp_path / f"{name}.mlir", "--no-cubin")


def report_on(bad, good):
    """What `check` says of one bundle, with the cases of another."""
    cases = good.with_suffix(".cases")
    warpsmith("verify", good, "--save", cases)
    warpsmith("check", good, cases, "--device", "sim")
    return warpsmith("check", bad, cases, "--device", "sim", status=1).stdout


def test_a_stored_zero_differs_from_no_store(tmp_path):
    kernel = """fuse.kernel @k(%x: tensor<?xi32>) -> (out: tensor<?xi32>) {{
      %zero = arith.constant 0 : i32
      %zeros = fuse.broadcast %zero : i32 -> tensor<?xi32>
      %live = arith.cmpi ne, %x, %zeros : tensor<?xi32>
      %some = fuse.write_if %live, %x : tensor<?xi1>, tensor<?xi32>
      fuse.return {} : tensor<?xi32>
    }}"""
    every, some = (
        compiled(tmp_path, name, kernel.format(result)) for name, result in (("all", "%x"), ("some", "%some"))
    )
    assert re.search(r"FAILED .* is [1-7], expected 0 ", report_on(some, every))
    assert re.search(r"FAILED .* is 0, expected [1-7] ", report_on(every, some))


def test_a_fault_that_shows_only_in_place_is_caught(tmp_path):
    good = compiled(
        tmp_path,
        "good",
        """fuse.kernel @k(%x: tensor<?x1024xf32>) -> (out: tensor<?x1024xf32> {may_alias = ["x"]})
            attributes {schedule = {row_threads = 256}} {
          %upper = fuse.slice %x dim 1 from 512 : tensor<?x1024xf32> -> tensor<?x512xf32>
          %twice = fuse.broadcast %upper dims [0, 2] : tensor<?x512xf32> -> tensor<?x2x512xf32>
          %negated = arith.negf %twice : tensor<?x2x512xf32>
          %out = fuse.reshape %negated : tensor<?x2x512xf32> -> tensor<?x1024xf32>
          fuse.return %out : tensor<?x1024xf32>
        }""",
    )
    (tmp_path / "bad.wsb").write_bytes(mutated(good.read_bytes(), rb"bar(rier)?\.sync[^;]*;", b""))
    failures = re.findall("FAILED .*", report_on(tmp_path / "bad.wsb", good))
    assert failures
    assert all(line.endswith(", with out in place of x") for line in failures)


def test_saved_cases_pass_and_agree_with_numpy(tmp_path):
    bundle = compile_to(tmp_path / "k.wsb", EXAMPLES / "softmax.mlir", "--no-cubin")
    warpsmith("verify", bundle, "--save", tmp_path / "cases")
    warpsmith("check", bundle, tmp_path / "cases", "--device", "sim")
    inputs, expected, bounds = (
        load_file(tmp_path / f"cases/2.{side}.safetensors") for side in ("inputs", "expected", "bounds")
    )
    weights = np.exp(inputs["logits"].astype(np.float64) / inputs["temperature"])
    np.testing.assert_allclose(expected["p"], weights / weights.sum(axis=1, keepdims=True), rtol=3e-6)
    assert (bounds["p"] < 2e-5 * expected["p"]).all()


def test_a_seed_fixes_the_inputs(tmp_path):
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, ROUTER), "--no-cubin")
    drawn = []
    for seed in (1, 1, 2):
        warpsmith("verify", bundle, "--seed", seed, "--save", tmp_path / "cases")
        drawn.append((tmp_path / "cases/1.inputs.safetensors").read_bytes())
    assert drawn[0] == drawn[1] != drawn[2]


def identity(tmp_path, sample):
    source = tmp_path / "k.mlir"
    ids = "tensor<?x9xi32>"
    source.write_text(f"fuse.kernel @k(%x: {ids} {{sample = {sample}}}) -> (y: {ids}) {{ fuse.return %x : {ids} }}")
    return compile_to(tmp_path / "k.wsb", source, "--no-cubin")


def test_an_input_is_drawn_as_its_sample_says(tmp_path):
    warpsmith("verify", identity(tmp_path, '{low = -2, high = "T-1", sorted}'), "--save", tmp_path / "cases")
    x = load_file(tmp_path / "cases/3.inputs.safetensors")["x"]
    assert (np.diff(x) >= 0).all()
    assert (x[:, 0] == -2).all()
    assert (x[:, -1] == len(x) - 1).all()
    warpsmith("verify", identity(tmp_path, '{low = 0, high = "T*8-1", sorted}'), "--save", tmp_path / "cases")
    assert (load_file(tmp_path / "cases/3.inputs.safetensors")["x"][:, -1] == 8 * len(x) - 1).all()
    warpsmith("verify", identity(tmp_path, "{low = 0, high = 99, sorted = false}"), "--save", tmp_path / "cases")
    assert (np.diff(load_file(tmp_path / "cases/3.inputs.safetensors")["x"]) < 0).any()


def test_a_wrong_sample_is_named(tmp_path):
    assert 'the sample of "x"' in warpsmith("verify", identity(tmp_path, "{hihg = 3}"), status=1).stderr


def test_a_product_inherits_the_doubt_of_an_earlier_stage(tmp_path):
    a, b = ({"type": "e4m3", "block": [rows, 128], "scale": "f32"} for rows in (1, 128))
    route = {"experts": 4, "top_k": 2, "dtype": "f32"}
    layer = {"name": "k", "op": "moe_layer", "route": route, "hidden": 128, "intermediate": 128, "a": a, "b": b}
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, layer), "--no-cubin")
    assert "unchecked" not in warpsmith("verify", bundle, "--device", "sim").stdout


def test_a_product_that_is_off_by_a_part_in_200_is_caught(tmp_path):
    a, b = ({"type": "e4m3", "block": [rows, 128], "scale": "f32"} for rows in (1, 128))
    gemm = {"name": "k", "op": "scaled_gemm", "n": 64, "k": 512, "a": a, "b": b, "schedule": {"tile_n": 64}}
    good, bad = (
        compile_to(tmp_path / f"{alpha}.wsb", write_spec(tmp_path, gemm | {"alpha": alpha, "out": "f32"}), "--no-cubin")
        for alpha in (1, 1.005)
    )
    report = report_on(bad, good)
    wrong, count = map(int, re.search(r"(\d+) of (\d+) differ", report).groups())
    assert wrong > count / 3


def test_rows_that_a_stage_leaves_unwritten_are_unchecked(tmp_path):
    text = (EXAMPLES / "class_sums.mlir").read_text().replace("sort %classes", "sort %classes align 2")
    (tmp_path / "k.mlir").write_text(text.replace('rows "T"', 'rows "T+10"'))
    bundle = compile_to(tmp_path / "k.wsb", tmp_path / "k.mlir", "--no-cubin")
    assert re.search(r"sums \S+ \([1-9]0% unchecked", warpsmith("verify", bundle, "--device", "sim").stdout)


def test_strides_keep_swizzled_scales_contiguous(tmp_path):
    to = {"type": "e4m3", "block": [1, 8], "scale": "ue8m0", "scale_layout": "swizzled_128x4"}
    entries = ({"name": str(width), "op": "quantize", "width": width, "dtype": "f32", "to": to} for width in (16, 21))
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, *entries), "--no-cubin")
    report = warpsmith("verify", bundle, "--device", "sim", "--strides", "--seed", 5).stdout
    assert re.search(r"^(\d+) of \1 cases agree", report, re.MULTILINE)


def test_check_takes_pairs(tmp_path):
    bundle = identity(tmp_path, "{low = 0, high = 9}")
    warpsmith("verify", bundle, "--save", tmp_path / "cases")
    report = warpsmith("check", *[bundle, tmp_path / "cases"] * 2, "--device", "sim").stdout
    assert report.count("\nok ") == 2 * len(list(tmp_path.glob("cases/*.inputs.safetensors")))
    assert "k.wsb has no DIR after it" in warpsmith("check", bundle, tmp_path / "cases", bundle, status=2).stderr


def test_a_top_k_mask_over_several_warps(tmp_path):
    (tmp_path / "k.mlir").write_text("""
        fuse.kernel @k(%x: tensor<?x1500xf32>) -> (chosen: tensor<?x1500xi8>) {
          %mask = fuse.topk_mask 5 of %x : tensor<?x1500xf32>
          %chosen = arith.extui %mask : tensor<?x1500xi1> to tensor<?x1500xi8>
          fuse.return %chosen : tensor<?x1500xi8>
        }""")
    bundle = compile_to(tmp_path / "k.wsb", tmp_path / "k.mlir", "--no-cubin")
    assert "unchecked" not in warpsmith("verify", bundle, "--device", "sim").stdout


def test_a_widened_load_stays_within_shared_memory(tmp_path):
    (tmp_path / "k.mlir").write_text("""
        fuse.kernel @k(%x: tensor<?x48xf32>, %scores: tensor<?x7xf32>) -> (out: tensor<?x48xf32> {dims = ["T*7"]}) {
          %best, %ids = fuse.topk %scores : tensor<?x7xf32> -> tensor<?x7xf32>
          %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x7xi32> -> tensor<8xi32>, tensor<7xi32>
          %out = fuse.scatter %x[%places] rows "T*7" : tensor<?x48xf32>, tensor<?x7xi32>
          fuse.return %out : tensor<?x48xf32>
        }""")
    bundle = compile_to(tmp_path / "k.wsb", tmp_path / "k.mlir", "--no-cubin", arch="sm_120a")
    warpsmith("verify", bundle, "--device", "sim")


def test_warps_that_unpack_rows_do_not_share_their_scratch(tmp_path):
    (tmp_path / "k.mlir").write_text("""
        fuse.kernel @k(%x: tensor<?x?x128xf6E3M2FN> {dims = ["T", "N"]}) -> (out: tensor<?x128x1xf32>) {
          %wide = fuse.convert %x : tensor<?x?x128xf6E3M2FN> -> tensor<?x?x128xf32>
          %heads = fuse.broadcast %wide dims [0, 1, 2] : tensor<?x?x128xf32> -> tensor<?x?x128x1xf32>
          %out = fuse.reduce min %heads dim 1 : tensor<?x?x128x1xf32> -> tensor<?x128x1xf32>
          fuse.return %out : tensor<?x128x1xf32>
        }""")
    warpsmith("verify", compile_to(tmp_path / "k.wsb", tmp_path / "k.mlir", "--no-cubin"), "--device", "sim")


@pytest.mark.parametrize("run", [128, 48])
def test_contiguous_ids_are_checked_wherever_their_runs_start(tmp_path, run):
    bundle = compiled(
        tmp_path,
        "k",
        f"""fuse.kernel @k(%a: tensor<?x32xf8E4M3FN>, %sa: tensor<?x1xf32>, %b: tensor<99x8x32xf8E4M3FN>,
            %sb: tensor<99x1x1xf32>, %ids: tensor<?xi32> {{sample = {{low = 0, high = 98, run = {run}, rare = [-1]}}}})
            -> (out: tensor<?x8xf32>) attributes {{schedule = {{tile_m = 64, tile_n = 32}}}} {{
          %x, %groups = fuse.scaled_matmul contiguous %a * %sa block 32, %b * %sb block [8, 32] by %ids : tensor<?xi32>
              : tensor<?x32xf8E4M3FN>, tensor<?x1xf32>, tensor<99x8x32xf8E4M3FN>, tensor<99x1x1xf32> -> tensor<?x8xf32>
          fuse.return %x : tensor<?x8xf32>
        }}""",
    )
    assert "unchecked" not in warpsmith("verify", bundle, "--device", "sim").stdout
