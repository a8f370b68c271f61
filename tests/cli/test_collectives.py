import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.cli.tool import COMPILER, EXAMPLES, compile_to, warpsmith, write_spec

FUSED = {"name": "k", "op": "allreduce_rmsnorm", "hidden": 16, "dtype": "f16", "world": 3}


@pytest.mark.parametrize("flags", [(), ("--special-values",)], ids=len)
def test_verify_runs_every_rank(tmp_path, flags):
    spec = write_spec(tmp_path, FUSED, FUSED | {"name": "sharded", "residual": "sharded", "transport": "multimem"})
    report = warpsmith("verify", compile_to(tmp_path / "k.wsb", spec, "--no-cubin"), "--device", "sim", *flags).stdout
    assert "10 of 10 cases agree" in report
    assert "9 variants" in report
    assert flags or "unchecked" not in report


@pytest.mark.parametrize("name", ["reduce_scatter", "all_gather"])
def test_verify_of_one_op_alone(tmp_path, name):
    bundle = compile_to(tmp_path / "k.wsb", EXAMPLES / f"{name}.mlir", "--no-cubin")
    assert re.search(r"^(\d+) of \1 cases agree", warpsmith("verify", bundle, "--device", "sim").stdout, re.MULTILINE)


def test_flat_scales_do_not_count_as_rows_of_the_workspace(tmp_path):
    scales = {"type": "e4m3", "block": [1, 16], "scale": "ue8m0", "scale_layout": "swizzled_128x4"}
    spec = write_spec(tmp_path, FUSED | {"hidden": 2048, "world": 2, "mode": "low_latency", "quantize": scales})
    command = ["time", "-f", "%M", COMPILER, "verify", compile_to(tmp_path / "k.wsb", spec, "--no-cubin")]
    peak_kib = subprocess.run([*command, "--device", "sim"], capture_output=True, text=True, check=True).stderr
    assert int(peak_kib) < 400 * 1024


def test_run_takes_a_leading_rank_dimension(tmp_path):
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, FUSED | {"mode": "high_throughput"}), "--no-cubin")
    ones = np.ones((3, 2, 16), np.float16)
    inputs = {"x": ones * np.float16([1, 2, 4])[:, None, None], "residual": ones, "weight": ones[:, 0].copy()}

    def run(status, **changes):
        save_file(inputs | changes, tmp_path / "in")
        files = ("--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
        return warpsmith("run", bundle, "k", *files, "--device", "sim", status=status).stderr

    run(0, eps=np.float32([192]))
    outputs = load_file(tmp_path / "out")
    np.testing.assert_array_equal(outputs["residual_out"], 8 * ones, strict=True)
    np.testing.assert_array_equal(outputs["out"], ones / 2, strict=True)
    run(0, x=ones[:, :0], residual=ones[:, :0])
    assert load_file(tmp_path / "out")["out"].shape == (3, 0, 16)
    assert "weight has shape [16], expected the 3 ranks and then [16]" in run(1, weight=ones[0, 0])
    assert "x has shape [2, 2, 16], expected the 3 ranks and then [T, 16]" in run(1, x=ones[:2])


def test_the_multimem_loop_moves_16_bytes_without_spills(tmp_path):
    keys = {"hidden": 7168, "dtype": "bf16", "world": 8, "transport": "multimem", "mode": "high_throughput"}
    spec = write_spec(tmp_path, FUSED | keys, FUSED | keys | {"name": "sharded", "residual": "sharded"})
    warpsmith("extract", compile_to(tmp_path / "k.wsb", spec, "--strict"), "-o", tmp_path / "ptx")
    ptx = "".join(path.read_text() for path in (tmp_path / "ptx").glob("*.ptx"))
    assert set(re.findall(r"multimem\.\S+", ptx)) == {
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2",
        "multimem.st.relaxed.sys.global.v4.f32",
    }


@pytest.mark.parametrize(
    ("keys", "arch", "message"),
    [
        ({"world": 1}, "sm_90a", "world"),
        ({"transport": "multimem"}, "sm_80", "the multimem transport needs sm_90 or later, not sm_80"),
        ({"residual": "sharded", "one_shot_tokens": 4}, "sm_90a", "the one-shot form needs a replicated residual"),
    ],
)
def test_bad_keys(tmp_path, keys, arch, message):
    spec = write_spec(tmp_path, FUSED | keys)
    assert message in warpsmith("compile", spec, "--arch", arch, "-o", tmp_path / "k.wsb", status=1).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"hidden": 5120},
        {"hidden": 2048},
        {"hidden": 2048, "weight_offset": 1},
        {"hidden": 6144, "residual": "sharded", "mode": "low_latency"},
    ],
    ids=str,
)
def test_no_variant_spills(tmp_path, keys):
    spec = write_spec(tmp_path, FUSED | {"dtype": "bf16", "world": 8, "mode": "high_throughput"} | keys)
    assert "any_strides" in warpsmith("inspect", compile_to(tmp_path / "k.wsb", spec, "--strict")).stdout


@pytest.mark.parametrize(
    ("keys", "arch"),
    [
        ({"hidden": 7168}, "sm_90a"),
        ({"hidden": 2048, "residual": "sharded", "transport": "peer"}, "sm_120a"),
        ({"hidden": 16384, "dtype": "f16", "transport": "peer", "batch_invariant": True}, "sm_80"),
    ],
    ids=str,
)
def test_no_variant_spills_at_16_ranks(tmp_path, keys, arch):
    spec = write_spec(tmp_path, FUSED | {"dtype": "bf16", "world": 16} | keys)
    assert "any_strides" in warpsmith("inspect", compile_to(tmp_path / "k.wsb", spec, "--strict", arch=arch)).stdout


def test_both_launches_of_a_wide_two_shot_call_take_whole_multiprocessors(tmp_path):
    """Small blocks on every multiprocessor would keep out the large ones, and with them a rank that shares the GPU."""
    spec = write_spec(tmp_path, FUSED | {"hidden": 32768, "world": 2, "mode": "low_latency", "one_shot_tokens": 0})
    ptx = warpsmith("compile", spec, "--arch", "sm_90a", "--emit", "ptx").stdout
    assert set(re.findall(r"\.minnctapersm (\d+)", ptx)) == {"1"}
    assert len(set(re.findall(r"\.(?:max|req)ntid (\d+)", ptx))) == 1


def test_f32_rows_whose_last_piece_is_short(tmp_path):
    text = (EXAMPLES / "all_reduce.mlir").read_text().replace("7168xbf16", "2744xf32")
    (tmp_path / "k.mlir").write_text(text.replace("world = 4", 'world = 2, transport = "peer", mode = "low_latency"'))
    warpsmith("verify", compile_to(tmp_path / "k.wsb", tmp_path / "k.mlir", "--no-cubin"), "--device", "sim")
