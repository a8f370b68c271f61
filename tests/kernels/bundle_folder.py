"""Bundles named by their source, so that one machine can compile what another, with no compiler, runs."""

import hashlib
import json
import os
import subprocess

import warpsmith

from tests.cli.tool import COMPILER, ROOT


class BundleFolder:
    def __init__(self, folder, *, prebuilt, ptx_only=False):
        """With `ptx_only`, cubins are neither made nor loaded."""
        self._folder, self._prebuilt, self._ptx_only = folder, prebuilt, ptx_only
        self._loaded = {}

    def kernel(self, spec, arch):
        """The kernel of one spec entry, which needs no name; or the one kernel in the text of {"mlir": ...}.

        With a "name" beside it, "mlir" is a function that makes the text, which a prebuilt folder never calls.
        """
        if callable(spec.get("mlir")):
            return next(iter(self._bundle(spec["name"], ".mlir", arch, spec["mlir"]).values()))
        if "mlir" in spec:
            return next(iter(self._bundle(spec["mlir"], ".mlir", arch).values()))
        return self.bundle([{"name": "k", **spec}], arch)["k"]

    def bundle(self, entries, arch):
        return self._bundle(json.dumps({"kernels": entries}, sort_keys=True), ".json", arch)

    def mlir_kernel(self, path, name, arch):
        """A kernel of a `.mlir` file, given from the project's root."""
        return self._bundle((ROOT / path).read_text(), ".mlir", arch)[name]

    def _bundle(self, text, suffix, arch, make_source=None):
        path = self._folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.{arch}.wsb"
        if path not in self._loaded:
            if not self._prebuilt:
                source = make_source() if make_source else text
                _compile(source, suffix, path, "--arch", arch, *["--no-cubin"] * self._ptx_only)
            self._loaded[path] = warpsmith.load(path, ptx_only=self._ptx_only)
        return self._loaded[path]


def _compile(text, suffix, path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = path.with_suffix(f".{os.getpid()}{suffix}")
    source.write_text(text)
    done = subprocess.run([COMPILER, "compile", source, *flags, "-o", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    source.unlink()
