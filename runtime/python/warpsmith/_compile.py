import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from warpsmith._bundle import Bundle, load
from warpsmith._errors import CompileError
from warpsmith._spelling import plain

Spec = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def find_program(name: str) -> str | None:
    package = Path(__file__).resolve().parent
    # In a wheel, and then in a build folder.
    folders = [package / "bin", package.parents[1] / "bin", *os.get_exec_path()]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def find_compiler() -> str | None:
    return os.environ.get("WARPSMITH") or find_program("warpsmith")


def _compiler() -> str:
    found = find_compiler()
    if found is None:
        raise CompileError("only the runtime is installed here; compile elsewhere, or set WARPSMITH to the compiler")
    return found


def best_arch(major: int, minor: int) -> str:
    """The newest `--arch` whose code runs on a GPU of this compute capability."""
    capability = 10 * major + minor
    if capability in (90, 100, 103, 120, 121):
        return f"sm_{capability}a"
    if major in (10, 12):
        return f"sm_{major}0f"
    if capability < 80:
        raise CompileError(f"warpsmith needs sm_80 or later, but the GPU is sm_{capability}")
    return f"sm_{max(each for each in (80, 86, 87, 89) if each <= capability)}"


def _whole_spec(spec: Spec) -> Mapping[str, Any]:
    if isinstance(spec, Mapping) and "op" not in spec:
        return spec
    entries = [spec] if isinstance(spec, Mapping) else spec
    return {"kernels": [{"name": entry.get("op"), **entry} for entry in entries]}


def compile(
    spec: Spec | str | os.PathLike[str], arch: str | Sequence[str], output: str | os.PathLike[str] | None = None
) -> Bundle:
    """Runs the compiler and loads the bundle, which is kept only if `output` is given. Nothing else ever compiles.

    `spec` is the path of a spec, `.mlir` or `.pt2` file, a whole spec, or entries, whose names default to their ops.
    """
    with tempfile.TemporaryDirectory(prefix="warpsmith-") as folder:
        if isinstance(spec, str | os.PathLike):
            source = Path(spec).absolute()
        else:
            source = Path(folder, "spec.json")
            source.write_text(json.dumps(_whole_spec(spec), indent=2, default=plain))
        target = Path(output).absolute() if output is not None else Path(folder, "compiled.wsb")
        archs = arch if isinstance(arch, str) else ",".join(arch)
        command = [_compiler(), "compile", str(source), "--arch", archs, "-o", str(target)]
        try:
            environment = {"WARPSMITH_PYTHON": sys.executable, **os.environ}
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        except OSError as error:
            raise CompileError(f"cannot start the compiler: {error}") from error
        if done.returncode != 0:
            raise CompileError(done.stderr.strip() or f"the compiler ended with status {done.returncode}")
        if done.stderr:
            warnings.warn(done.stderr.strip(), stacklevel=2)
        return load(target)
