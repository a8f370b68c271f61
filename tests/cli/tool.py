"""Runs the compiler as a user does."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = Path(os.environ.get("WARPSMITH", ROOT / "build/bin/warpsmith"))
EXAMPLES = ROOT / "kernels_spec/examples"
ROUTER = {"name": "router", "op": "moe_route", "experts": 8, "top_k": 2, "dtype": "f32"}


def warpsmith(*arguments, status=0, env=None, **options):
    """With `status=None`, the caller looks at it."""
    done = subprocess.run(
        [COMPILER, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | (env or {}),
        **options,
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def write_spec(folder, *entries):
    path = folder / "spec.json"
    path.write_text(json.dumps({"kernels": entries}, indent=2))
    return path


def compile_to(path, source, *flags, arch="sm_90a", **options):
    warpsmith("compile", source, "--arch", arch, "-o", path, *flags, **options)
    return path
