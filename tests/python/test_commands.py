"""warpsmith-run, with files that the safetensors library writes and reads."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import load_file, save_file

PROGRAM = Path(__file__).parents[2] / "build/bin/warpsmith-run"
X = np.arange(24, dtype=np.float32).reshape(3, 8)


def command(*arguments, status=0, **options):
    done = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def run(sample_path, tmp_path):
    """Runs a kernel from in.safetensors to out.safetensors."""

    def run_kernel(kernel, inputs, *flags, **options):
        save_file(inputs, tmp_path / "in.safetensors", metadata={"by": "a test"})
        files = ("--inputs", "in.safetensors", "--outputs=out.safetensors")
        return command("run", sample_path, kernel, *files, *flags, cwd=tmp_path, **options).stderr

    return run_kernel


@pytest.mark.parametrize("alpha", [np.float32([3]), np.array(3.0), np.int64([3])], ids=["f32", "f64", "i64"])
def test_run_writes_every_output(run, tmp_path, alpha):
    assert "ran axpy (variant few) on " in run("axpy", {"x": X, "alpha": alpha})
    np.testing.assert_equal(load_file(tmp_path / "out.safetensors"), {"y": 3 * X})


def test_run_takes_workspaces_narrow_types_and_zero_rows(run, tmp_path):
    narrow = X[0].astype(ml_dtypes.bfloat16)
    for kernel, x, y in (("twice", X, 4 * X), ("copy_bf16", narrow, narrow), ("axpy", X[:0], X[:0])):
        assert "on the simulator" in run(kernel, {"x": x}, "--device", "sim")
        np.testing.assert_array_equal(load_file(tmp_path / "out.safetensors")["y"], y, strict=True)


@pytest.mark.parametrize(
    ("kernel", "given", "written"),
    [("copy_e4m3", "float8_e4m3fn", "F8_E4M3"), ("copy_ue8m0", "float8_e8m0fnu", "U8"), ("copy_ue8m0", "uint8", "U8")],
)
def test_byte_types_pass_through_the_library_both_ways(run, tmp_path, kernel, given, written):
    x = np.arange(8, dtype=np.uint8)
    run(kernel, {"x": x.view(given)}, "--device", "sim")
    outputs = dict(deserialize((tmp_path / "out.safetensors").read_bytes()))
    assert outputs == {"y": {"dtype": written, "shape": [8], "data": x.tobytes()}}


def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize(
    ("kernel", "inputs", "options", "message"),
    [
        ("axpi", {"x": X}, {}, 'no kernel "axpi"'),
        ("axpy", {"x": X, "z": X}, {}, 'there is no argument "z"'),
        ("axpy", {"bias": X[0]}, {}, "x is missing"),
        ("axpy", {"x": X, "y": X[:1]}, {}, "y has shape [1, 8], expected [T = 3, 8]"),
        ("axpy", {"x": X, "alpha": X[0]}, {}, "alpha is a scalar, but its tensor has 8 elements"),
        ("axpy", {"x": X}, {"preexec_fn": fill_the_disk}, "cannot write out.safetensors"),
    ],
)
def test_a_failed_run_leaves_the_output_alone(run, tmp_path, kernel, inputs, options, message):
    (tmp_path / "out.safetensors").write_text("earlier")
    assert message in run(kernel, inputs, "--device", "sim", status=1, **options)
    assert (tmp_path / "out.safetensors").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["in.safetensors", "out.safetensors"]


def test_an_output_keeps_its_link_and_its_mode(run, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "out.safetensors").symlink_to("real")
    run("axpy", {"x": X})
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(load_file(tmp_path / "real")["y"], 2 * X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "usage: warpsmith-run COMMAND"),
        (("compile",), "unknown command compile"),
        (("inspect",), "BUNDLE is missing"),
        (("inspect", "a", "b"), "unexpected b"),
        (("inspect", "a", "--jsn"), "unknown flag --jsn"),
        (("inspect", "a", "--json=yes"), "--json takes no value"),
        (("extract", "a"), "-o DIR is missing"),
        (("extract", "a", "-o"), "-o needs a value"),
        (("extract", "a", "-o", "b", "-o", "c"), "-o is given twice"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message):
    assert message in command(*arguments, status=2).stderr


def test_help_and_devices(run):
    for name in ("inspect", "extract", "run", "check"):
        assert f"  {name} " in command("--help").stdout
        assert command(name, "--help").stdout.startswith(f"usage: warpsmith-run {name} BUNDLE")
    assert "expected sim or cuda:N" in run("axpy", {"x": X}, "--device", "tpu", status=2)
    refusal = run("axpy", {"x": X}, "--device", "cuda:99", status=1)
    assert "CUDA driver" in refusal or "no device 99" in refusal


def test_inspect_and_extract(sample_path, tmp_path):
    assert "output  y                f32[T, 8], may be x" in command("inspect", sample_path).stdout
    described = json.loads(command("inspect", "--json", "--", sample_path).stdout)
    assert (described["format_version"], described["oldest_driver"]) == (1, "12.0")
    assert described["kernels"][0]["arguments"][3]["default"] == 2
    assert [len(variant["launches"]) for variant in described["kernels"][1]["variants"]] == [2]
    command("extract", sample_path, "-o", tmp_path / "new/folder")
    assert sorted(os.listdir(tmp_path / "new/folder")) == ["axpy.sm_80.ptx", "copy.sm_80.ptx"]
    assert ".entry axpy(" in (tmp_path / "new/folder/axpy.sm_80.ptx").read_text()


def test_a_huge_wrong_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.wsb", "wb") as file:
        file.truncate(1 << 36)
    assert "not a warpsmith bundle" in command("inspect", tmp_path / "huge.wsb", status=1, timeout=10).stderr


def test_a_pipe_is_read_and_an_endless_one_is_refused_unread(sample_path):
    with subprocess.Popen(["cat", sample_path], stdout=subprocess.PIPE) as cat:
        assert "axpy" in command("inspect", "/dev/stdin", stdin=cat.stdout).stdout
    assert "not a warpsmith bundle" in command("inspect", "/dev/zero", status=1).stderr
    endless = ("--inputs", "/dev/zero", "--outputs", "/dev/null")
    assert "not a safetensors file" in command("run", sample_path, "axpy", *endless, status=1).stderr
