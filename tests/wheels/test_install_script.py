"""Runs scripts/install in the bare root, under each system's name. Stand-ins for apt and pip record what it asks."""

import shutil

import pytest

from tests.wheels.machines import ROOT, bare_machine

UNTRIED = "tried on Debian 12 alone"


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def install(folder, system, *arguments, llvm="1:22.1.8", ptxas="sm_90a sm_120f", status=0):
    name, version = system.split()
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "requirements-dev.txt", folder)
    (folder / "os-release").write_text(f'ID={name}\nVERSION_ID="{version}"\n')
    program(folder / "bin/apt-get", 'echo apt-get "$@"')
    program(folder / "bin/apt-cache", f"echo '  Candidate: {llvm}'")
    program(folder / "bin/ptxas", f"echo {ptxas}")
    program(folder / ".venv/bin/pip", 'echo pip "$@"')
    machine = bare_machine(folder, folder, (folder / "os-release", "/usr/lib/os-release"))
    return machine.run("env", f"PATH={folder}/bin:/usr/bin:/bin", "scripts/install", *arguments, status=status)


@pytest.mark.parametrize("system", ["debian 12", "ubuntu 22.04", "ubuntu 24.04", "debian 13"])
def test_each_system_gets_what_it_lacks(tmp_path, system):
    output = install(tmp_path, system)
    (packages,) = (line.split() for line in output.splitlines() if line.startswith("apt-get install"))
    assert {"libmlir-22-dev", "libgtest-dev", "python3-dev"} <= set(packages)
    assert not {"git", "qemu-user"} & set(packages), "the root has the one, and nobody asked for the other"
    assert ("libstdc++-12-dev" in packages) == ("cmake>=3.25" in output) == (system == "ubuntu 22.04")
    assert (UNTRIED in output) == (system != "debian 12")
    assert "nvidia-cuda-nvcc" not in output


@pytest.mark.parametrize("arguments", [(), ("--check", "compiler")])
def test_without_llvm_it_says_where_that_is(tmp_path, arguments):
    output = install(tmp_path, "ubuntu 24.04", *arguments, llvm="(none)", status=1)
    assert "no LLVM 22 for Ubuntu 24.04" in output
    assert "apt-get install -y" not in output


def test_the_runtime_needs_no_llvm(tmp_path):
    output = install(tmp_path, "ubuntu 22.04", "--check", "runtime", llvm="(none)", status=1)
    assert "libabsl-dev" in output
    assert "llvm" not in output.lower()


def test_an_old_toolkit_is_passed_over(tmp_path):
    assert "nvidia-cuda-nvcc" in install(tmp_path, "ubuntu 22.04", ptxas="sm_80 sm_86")


def test_an_unknown_group_is_refused(tmp_path):
    assert 'no group "runtim"' in install(tmp_path, "debian 12", "runtim", status=2)
