"""The runtime on hosts that lack something: a working driver, or anywhere to write."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def stub_driver(folder, version, init_result, without=""):
    symbols = set(re.findall(r'"(cu\w+)"', (ROOT / "runtime/driver/symbols.h").read_text()))
    bodies = dict.fromkeys(symbols - {without}, "(void) { return 999; }") | {
        "cuDriverGetVersion": f"(int* version) {{ *version = {version}; return 0; }}",
        "cuInit": f"(unsigned flags) {{ return {init_result}; }}",
        "cuGetErrorString": '(int result, const char** text) { *text = "no device is detected"; return 0; }',
    }
    source = "\n".join(f"int {symbol}{body}" for symbol, body in bodies.items())
    subprocess.run(
        ["clang-22", "-shared", "-xc", "-", "-o", folder / "libcuda.so.1"], input=source, text=True, check=True
    )


@pytest.mark.parametrize(
    ("stub", "message"),
    [
        ((11080, 0, "cuLibraryLoadData"), "the driver supports CUDA 11.8, but the runtime needs 12.0 or later"),
        ((12040, 100), "the CUDA driver did not start: cuInit failed with error 100: no device is detected"),
    ],
    ids=["too_old", "no_device"],
)
def test_an_unusable_driver_is_named_and_the_simulator_still_runs(tmp_path, stub, message):
    stub_driver(tmp_path, *stub)
    save_file({"x": np.ones((1, 8), np.float32)}, tmp_path / "in")

    def run(*flags):
        command = [
            ROOT / "build/bin/warpsmith-run",
            "run",
            HERE / "format1.wsb",
            "axpy",
            "--inputs=in",
            "--outputs=out",
        ]
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run([*command, *flags], cwd=tmp_path, env=environment, capture_output=True, text=True)

    refused = run("--device", "cuda:0")
    assert refused.returncode == 1
    assert message in refused.stderr
    assert "on the simulator" in run().stderr


def test_the_library_needs_nowhere_to_write(tmp_path):
    """Permissions do not hold root back, so no file may grow, and none may appear."""

    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    bundle = Path(shutil.copy(HERE / "format1.wsb", tmp_path))
    bundle.chmod(0o444)
    tmp_path.chmod(0o555)
    environment = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(tmp_path))
    client = ROOT / "build/tests/client_0_1"
    subprocess.run([client, bundle], cwd=tmp_path, env=environment, preexec_fn=forbid_writing, check=True)
    assert list(tmp_path.iterdir()) == [bundle]
