"""The shared library as a server's build and process meet it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LIBRARY = ROOT / "build/lib/libwarpsmith.so"


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("abi", ["libwarpsmith.abi", "0.2/libwarpsmith.abi"], ids=["0.1", "0.2"])
def test_the_abi_of_each_release_is_kept(abi):
    """New functions are allowed, and so are new members that move no other."""
    command = ["abidiff", "--no-architecture", "--leaf-changes-only", HERE / abi, LIBRARY]
    done = subprocess.run(command, capture_output=True, text=True)
    only_compatible_changes = 4
    assert done.returncode in (0, only_compatible_changes), done.stdout + done.stderr
    # DLPack's structs have no tags, so libabigail may name them after any typedef.
    ours = [change for change in done.stdout.split("\n\n") if not change.startswith("'struct DL")]
    assert [change for change in ours if re.search(r"\[C\]|deletion|member change|enumerator change", change)] == []


def test_only_the_c_api_is_exported():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert "warpsmith_launch" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("warpsmith_")] == []


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", ROOT / "build", "--strip", "--prefix", folder / "first")
    return Path(shutil.move(folder / "first", folder / "moved"))


def test_the_runtime_is_small_and_needs_only_what_travels_with_it(prefix):
    assert sum(file.stat().st_size for file in (prefix / "lib").glob("*.so*") if not file.is_symlink()) < 3_000_000
    assert (prefix / "lib/libwarpsmith.so").stat().st_size < 500_000
    system = ("linux-vdso", "ld-linux", "libc.", "libm.", "libstdc++", "libgcc_s", "libatomic", "libdl", "libpthread")
    for binary in ("lib/libwarpsmith.so", "bin/warpsmith-run"):
        lines = output_of("ldd", prefix / binary).splitlines()
        assert [line for line in lines if str(prefix) not in line and not any(name in line for name in system)] == []


def test_the_simulator_is_opened_only_for_host_tensors(prefix, tmp_path):
    bare = Path(
        shutil.copytree(prefix, tmp_path / "bare", symlinks=True, ignore=shutil.ignore_patterns("*_simulator.so"))
    )
    save_file({"x": np.ones((1, 8), np.float32)}, tmp_path / "in")
    call = ["run", HERE / "format1.wsb", "axpy", "--inputs=in", "--outputs=out", "--device=sim"]
    output_of(prefix / "bin/warpsmith-run", *call, cwd=tmp_path)
    assert "axpy" in output_of(bare / "bin/warpsmith-run", "inspect", HERE / "format1.wsb")
    done = subprocess.run([bare / "bin/warpsmith-run", *call], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "the simulator, which is not installed (libwarpsmith_simulator.so" in done.stderr


@pytest.mark.parametrize(("client", "bundle"), [("client.c", "format1.wsb"), ("0.2/client.c", "0.2/kernels.wsb")])
def test_pkg_config_builds_the_client(prefix, tmp_path, client, bundle):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"), "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = output_of("pkg-config", "--cflags", "--libs", "warpsmith", env=environment).split()
    output_of("clang-22", "-std=c99", HERE / client, *flags, "-o", tmp_path / "client")
    assert output_of(tmp_path / "client", HERE / bundle, env=environment) == ""


def test_find_package_builds_the_client(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.16)
        project(client C)
        find_package(warpsmith 0.1 REQUIRED)
        add_executable(client "{HERE / "client.c"}")
        target_link_libraries(client warpsmith::warpsmith)
        """
    )
    options = ("-GNinja", "-DCMAKE_C_COMPILER=clang-22", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options)
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/client", HERE / "format1.wsb") == ""
