"""Runs the commands of docs/own-engine.md. With `--bundles`, one machine runs its shell and another its Python."""

import os
import subprocess

import pytest

from tests.cli.tool import COMPILER, ROOT
from tests.docs import manual


def blocks(language):
    return "\n".join(manual.blocks("docs/own-engine.md", language))


def test_the_guide(pytestconfig, tmp_path, monkeypatch):
    option = pytestconfig.option
    if option.device != "none":
        pytest.importorskip("torch")
    folder = option.bundles.resolve() if option.bundles else tmp_path
    if option.device == "none" or not option.bundles:
        folder.mkdir(parents=True, exist_ok=True)
        script = blocks("sh").replace("kernels_spec/", f"{ROOT}/kernels_spec/")
        path = f"{COMPILER.resolve().parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=os.environ | {"PATH": path}, check=True)
    if option.device == "none":
        pytest.skip("compiled")

    monkeypatch.chdir(folder)
    names = {}
    exec(blocks("python"), names)
    assert names["eager"].isfinite().all()
    assert names["eager"].any(1).all()
    names["bundle"].close()
