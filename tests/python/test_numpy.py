"""Loading, describing and calling, on NumPy arrays."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import warpsmith

X = np.arange(24, dtype=np.float32).reshape(3, 8)
BIAS = np.arange(8, dtype=np.float32)


def test_a_bundle_describes_its_kernels(sample):
    assert list(sample) == ["axpy", "twice", "copy_bf16", "copy_e4m3", "copy_ue8m0"]
    axpy = sample["axpy"]
    assert isinstance(axpy, warpsmith.Kernel)
    assert axpy.arguments[2] == warpsmith.Argument("y", "output", "f32", ("T", 8), False, None)
    assert axpy.arguments[3] == warpsmith.Argument("alpha", "scalar", "f32", (), True, 2.0)
    assert axpy.variants[1] == warpsmith.Variant(1, "any", "sm_80", 1)
    assert axpy.spec == {"name": "axpy", "op": "axpy", "width": 8}
    assert sample["twice"].spec is None
    assert "axpi" not in sample
    with pytest.raises(warpsmith.MissingKernelError, match=r'no kernel "axpi"; it has axpy, twice'):
        sample["axpi"]


def test_arguments_go_by_keyword_or_position(sample):
    y = np.empty_like(X)
    sample["axpy"](x=X, y=y)
    np.testing.assert_array_equal(y, 2 * X)
    sample["axpy"](X, BIAS, y, np.float32(3))
    np.testing.assert_array_equal(y, 3 * X + BIAS)
    sample["axpy"](X, None, alpha=-1, y=y, pdl=False, variant=1, sm_limit=2)
    np.testing.assert_array_equal(y, -X)


def test_views_are_used_in_place(sample):
    memory = np.zeros((16, 5), np.float32)
    sample["axpy"](x=np.broadcast_to(BIAS, (3, 8)), y=memory[::2, 1:4].T)
    want = np.zeros_like(memory)
    want[::2, 1:4] = 2 * BIAS[:, None]
    np.testing.assert_array_equal(memory, want)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bf16", ml_dtypes.bfloat16), ("e4m3", ml_dtypes.float8_e4m3fn), ("ue8m0", ml_dtypes.float8_e8m0fnu)],
)
def test_ml_dtypes_arrays(sample, name, dtype):
    x = np.array([1, 8, 2, 8, 4], dtype)[::2]
    y = sample[f"copy_{name}"].run(x=x)["y"]
    assert y.dtype == (np.uint8 if name == "ue8m0" else dtype)
    np.testing.assert_array_equal(y.view(dtype).astype(float), [1, 2, 4])


def test_run_allocates_only_what_is_missing(sample):
    assert sample["axpy"].run(X[:0])["y"].shape == (0, 8)
    x = X.copy()
    assert sample["axpy"].run(x=x, y=x, alpha=5)["y"] is x
    np.testing.assert_array_equal(x, 5 * X)


def test_the_workspace_is_given_or_allocated(sample):
    twice, y = sample["twice"], np.empty_like(X)
    assert twice.workspace_bytes(x=X, y=y) == 96
    np.testing.assert_array_equal(twice.run(x=X)["y"], 4 * X)
    workspace = np.zeros_like(X)
    twice(X, y, workspace=workspace)
    np.testing.assert_array_equal(workspace, 2 * X)
    for wrong, message in ((workspace[:2], "has 64 bytes"), (workspace.T, "contiguous"), (96, "must be a tensor")):
        with pytest.raises(warpsmith.ArgumentError, match=message):
            twice(X, y, workspace=wrong)


def test_plan_names_the_variant(sample):
    x = np.zeros((5, 8), np.float32)
    assert sample["axpy"].plan(x=x, y=x) == warpsmith.Plan(sample["axpy"].variants[1], 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": None}, 'launch "axpy": x is missing'),
        ({"x": X[:2]}, r"y has shape \[3, 8\], expected \[T = 2, 8\]"),
        ({"x": X.astype(float)}, "x has type f64, expected f32"),
        ({"x": X.astype(ml_dtypes.bfloat16)}, "x has type bf16, expected f32"),
        ({"x": X.astype(">f4")}, "x has type >f4"),
        ({"x": X.astype(ml_dtypes.float4_e2m1fn)}, "packed in uint8"),
        ({"x": X.astype(ml_dtypes.float8_e5m2fnuz)}, "x has type float8_e5m2fnuz"),
        ({"x": X[::-1]}, "none may be negative"),
        ({"x": np.zeros((3, 8), "f4,u1")["f0"]}, "not whole elements"),
        ({"x": X.tolist()}, "x is neither a tensor nor a number"),
        ({"y": np.frombuffer(X.tobytes(), np.float32).reshape(3, 8)}, "y is written, but its array is read-only"),
        ({"alpha": "2"}, "alpha is neither a tensor nor a number"),
        ({"beta": 1}, 'there is no argument "beta"; the arguments are x, bias, y, alpha'),
        ({"variant": -1}, "variant must be a whole number"),
        ({"variant": 2}, "there is no variant 2"),
        ({"stream": "default"}, "stream must be"),
    ],
)
def test_a_wrong_call_is_refused_by_name(sample, change, message):
    y = np.zeros_like(X)
    with pytest.raises(warpsmith.ArgumentError, match=message):
        sample["axpy"](**({"x": X, "y": y} | change))
    assert not y.any()


def test_a_bad_file_or_device_has_its_own_error(sample_path, tmp_path):
    with pytest.raises(warpsmith.BundleError, match="No such file"):
        warpsmith.load(tmp_path / "absent.wsb")
    (tmp_path / "cut.wsb").write_bytes(sample_path.read_bytes()[:-1])
    with pytest.raises(warpsmith.BundleError, match=r"cut\.wsb: the bundle is damaged"):
        warpsmith.load(tmp_path / "cut.wsb")
    with warpsmith.load(sample_path, simulated_arch="sm_75") as bundle:
        with pytest.raises(warpsmith.DeviceError, match="built for sm_80"):
            bundle.prepare("sim")
        with pytest.raises(warpsmith.DeviceError, match=r"CUDA driver|no device 99"):
            bundle.prepare("cuda:99")
        with pytest.raises(warpsmith.ArgumentError, match="expected sim, cuda or cuda:N"):
            bundle.prepare("gpu")


def test_a_closed_bundle_refuses_calls(sample):
    axpy = sample["axpy"]
    sample.close()
    with pytest.raises(warpsmith.Error, match="closed"):
        axpy.run(x=X)


def test_threads_share_a_kernel(sample):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda alpha: sample["axpy"].run(x=X, alpha=alpha)["y"], range(200)))
    np.testing.assert_array_equal(results, np.arange(200)[:, None, None] * X)


def test_a_read_only_copy_of_the_package_works_in_a_forked_child(sample_path, tmp_path):
    home = tmp_path / "a föлder"
    shutil.copytree(Path(warpsmith.__file__).parent, home / "warpsmith", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(sample_path, home / "k.wsb")
    before = set(home.rglob("*"))
    script = """if True:
        import os, sys, numpy
        sys.modules["torch"] = None
        import warpsmith
        axpy = warpsmith.load(os.path.abspath("k.wsb"))["axpy"]
        maps = open("/proc/self/maps").read().splitlines()
        assert all(os.getcwd() in line for line in maps if "libwarpsmith" in line or "libabsl" in line)
        assert not any("libcuda" in line for line in maps)
        if os.fork() == 0:
            os._exit(int(axpy.run(x=numpy.ones((1, 8), "f4"))["y"].sum()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    environment = os.environ | {"HOME": str(home), "TMPDIR": str(home)}
    home.chmod(0o555)
    done = subprocess.run([sys.executable, "-Bc", script], cwd=home, env=environment, capture_output=True, text=True)
    home.chmod(0o755)
    assert done.stdout == "16\n", done.stderr
    assert set(home.rglob("*")) == before
