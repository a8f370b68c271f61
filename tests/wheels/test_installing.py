"""Installs the wheels and a git URL as a user would, and compiles and runs a model with what was installed."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.wheels.machines import ROOT, Machine, bare_machine, wheel_in

CONFIG = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "hidden_act": "silu",
    "intermediate_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-6,
}
COMPILE_MODEL = ("compile", "--model", "config.json", "--arch", "sm_90a", "-o", "model.wsb")
# bf16 holds these small integers, and the sums of their products, exactly.
MULTIPLY = """if True:
    import ml_dtypes, numpy, warpsmith
    a, b = (numpy.random.default_rng(rows).integers(-1, 2, (rows, 128)) for rows in (5, 384))
    kernel = warpsmith.load("model.wsb")["qkv_proj"]
    (product,) = kernel.run(a=a.astype(ml_dtypes.bfloat16), b=b.astype(ml_dtypes.bfloat16)).values()
    print(numpy.array_equal(product.astype(int), a @ b.T))
"""
ROUTER = {"name": "route", "op": "moe_route", "experts": 8, "top_k": 2, "dtype": "f32"}


def install(machine, python, wheel):
    machine.run(python, "-m", "venv", "env")
    machine.run("env/bin/pip", "install", "--no-compile", "numpy", "ml_dtypes", *wheel)
    (machine.folder / "config.json").write_text(json.dumps(CONFIG))
    (machine.folder / "spec.json").write_text(json.dumps({"kernels": [ROUTER]}))


def compile_and_run(machine):
    # --strict fails without cubins.
    machine.run("env/bin/warpsmith", *COMPILE_MODEL, "--strict")
    assert machine.run("env/bin/python", "-c", MULTIPLY) == "True\n"


@pytest.fixture(scope="module")
def builder(tmp_path_factory, wheelhouse):
    """A bare machine on which the wheel with the compiler has made model.wsb."""
    machine = bare_machine(tmp_path_factory.mktemp("builder"), wheelhouse)
    assert machine.run("sh", "-c", "command -v cc ptxas; find /usr -name 'libLLVM*' -o -name 'libabsl*'") == ""
    install(machine, "python3", [f"/tmp/wheelhouse/{wheel_in('dist').name}"])
    compile_and_run(machine)
    return machine


def test_the_wheel_verifies_a_model_on_a_bare_machine(builder):
    report = builder.run("env/bin/warpsmith", "verify", "model.wsb", "--kernel", "norm")
    assert re.search(r"^(\d+) of \1 cases agree", report, re.MULTILINE)


def test_the_wheel_compiles_to_the_checkouts_bytes_and_is_no_slower(builder, tmp_path):
    bf16 = {"type": "bf16"}
    gemm = {"name": "gemm", "op": "scaled_gemm", "n": 128, "k": 128, "a": bf16, "b": bf16, "out": "bf16"}
    (tmp_path / "spec.json").write_text(json.dumps({"kernels": [gemm]}))

    def cpu_seconds(compiler, output):
        before = os.times().children_user
        Machine(tmp_path).run(compiler, "compile", "spec.json", "--arch", "sm_90a", "--no-cubin", "-o", output)
        return os.times().children_user - before

    (installed,) = builder.folder.glob("env/lib/*/site-packages/warpsmith/bin/warpsmith")
    rounds = [(cpu_seconds(installed, "a.wsb"), cpu_seconds(ROOT / "build/bin/warpsmith", "b.wsb")) for _ in range(5)]
    assert (tmp_path / "a.wsb").read_bytes() == (tmp_path / "b.wsb").read_bytes()
    wheel, checkout = map(min, zip(*rounds, strict=True))
    assert wheel < 1.05 * checkout


def test_the_other_programs_start(builder):
    builder.run("env/bin/warpsmith", "compile", "spec.json", "--emit", "fuse", "-o", "route.mlir")
    assert "fuse.kernel" in builder.run("env/bin/warpsmith-opt", "--canonicalize", "route.mlir")
    assert "--lit-test" in builder.run("env/bin/warpsmith-lsp", "--help")


def test_ptxas_is_found_wherever_python_finds_its_wheel(builder):
    builder.run("sh", "-c", "mkdir apart && cp -r env/lib/*/site-packages/*warpsmith* apart")
    script = f"import warpsmith; print(warpsmith.__file__); warpsmith.compile({ROUTER}, 'sm_90a')"
    assert "/apart/" in builder.run("env", "PYTHONPATH=apart", "env/bin/python", "-Werror", "-c", script)


def test_what_the_toolkit_is_too_old_for_goes_to_the_wheels_ptxas(builder):
    old = builder.folder / "toolkit/bin/ptxas"
    old.parent.mkdir(parents=True)
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo release 11.5 && exit\necho Unsupported .version; exit 1')
    old.chmod(0o755)
    command = ("env/bin/warpsmith", "compile", "spec.json", "--arch", "sm_120a", "--strict", "-o", "route.wsb")
    builder.run("env", "CUDA_HOME=toolkit", *command)
    assert "oldest driver: CUDA 12" in builder.run("env/bin/warpsmith", "inspect", "route.wsb")
    assert "too old" in builder.run("env", f"WARPSMITH_PTXAS={old}", *command, status=1)


def test_the_runtime_wheel_runs_what_another_machine_compiled(builder, wheelhouse, tmp_path):
    server = bare_machine(tmp_path, wheelhouse)
    install(server, "python3", [f"/tmp/wheelhouse/{wheel_in('dist/runtime').name}"])
    builder.run("env/bin/warpsmith", "verify", "model.wsb", "--kernel", "activation", "--save", "cases")
    shutil.copy(builder.folder / "model.wsb", tmp_path)
    shutil.copytree(builder.folder / "cases", tmp_path / "cases")
    assert server.run("env/bin/python", "-c", MULTIPLY) == "True\n"
    assert re.search(r"\nok +activation", server.run("env/bin/warpsmith-run", "check", "model.wsb", "cases"))
    assert "_warpsmith_transformers" in server.run("env/bin/python", "-c", "import sys; print(*sys.modules)")
    assert "only the runtime" in server.run("env/bin/warpsmith", "--help", status=1)
    assert "nvidia" not in server.run("env/bin/pip", "list")


def git_url(folder):
    """That of a new repository with the checkout's files, which may have changes or lack their history."""
    host, repository = Machine(folder), folder / "repository"
    host.run("git", "init", repository)
    git = ("git", f"--git-dir={repository}/.git", f"--work-tree={ROOT}")
    host.run(*git, "add", "--all")
    host.run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=Test")
    return f"git+{repository.as_uri()}"


def test_a_git_url_builds_where_the_packages_are(tmp_path):
    # With the presets' flags, ccache has the objects.
    machine = Machine(tmp_path, ("env", "CMAKE_ARGS=-DWARPSMITH_WERROR=ON"))
    install(machine, sys.executable, [git_url(tmp_path)])
    compile_and_run(machine)


def test_a_git_url_names_the_packages_that_are_missing(wheelhouse, tmp_path):
    machine = bare_machine(tmp_path, wheelhouse)
    machine.run("python3", "-m", "venv", "env")
    output = machine.run("env/bin/pip", "install", git_url(tmp_path), status=1)
    named = set(re.search(r"apt-get install (.*)", output)[1].split())
    assert {"clang-22", "g++", "libabsl-dev", "libmlir-22-dev", "python3-dev"} <= named
    assert not named & {"clang-tidy-22", "libgtest-dev"}
