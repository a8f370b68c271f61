"""A folder with one bundle for each spec, which the ranks of any number of servers may share."""

import fcntl
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import warpsmith

Spec = Mapping[str, Any]


def kernel_name(spec: Spec) -> str:
    """The same in every process, and readable in a profile."""
    sizes = "x".join(str(spec[key]) for key in ("n", "k", "hidden", "intermediate", "width") if key in spec)
    digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:12]
    return "_".join(filter(None, (spec["op"], sizes, digest)))


def _asks_for(request: Path, name: str) -> bool:
    """A name has the digest of its spec, so damage cannot pass for the compiler's refusal, or for another kernel."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        (entry,) = json.loads(request.read_bytes())["kernels"]
        spec = dict(entry)
        return bool(spec.pop("name") == name == kernel_name(spec))
    return False


class Cache:
    """NAME.json is a spec that a server has asked for. Beside it comes NAME.wsb, or the compiler's NAME.refused."""

    def __init__(self, root: Path, arch: str) -> None:
        self._folder, self._arch = root / warpsmith.__version__ / arch, arch

    def find(self, name: str) -> warpsmith.Kernel | None:
        """Raises the compiler's refusal again, if there was one."""
        if reason := self.refusal(name):
            raise warpsmith.CompileError(reason)
        with suppress(warpsmith.BundleError, warpsmith.MissingKernelError):
            return warpsmith.load(self._folder / f"{name}.wsb")[name]
        return None

    def refusal(self, name: str) -> str:
        """Empty if there is none, or if its file is damaged or still being written."""
        with suppress(FileNotFoundError, NotADirectoryError, UnicodeDecodeError):
            reason = (self._folder / f"{name}.refused").read_text("utf-8")
            return "" if "\0" in reason else reason
        return ""

    def request(self, spec: Spec) -> str:
        name = kernel_name(spec)
        with self._lock(name):
            (self._folder / f"{name}.json").write_text(json.dumps({"kernels": [{"name": name, **spec}]}))
        return name

    def requests(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def build(self, name: str) -> warpsmith.Kernel:
        """One process compiles, and the others wait for it. The compiler writes its output in one step."""
        with self._lock(name):
            if kernel := self.find(name):
                return kernel
            source = self._folder / f"{name}.json"
            if not _asks_for(source, name):
                raise warpsmith.CompileError(f"{source} is damaged; delete it, and start the server again")
            try:
                return warpsmith.compile(source, self._arch, source.with_suffix(".wsb"))[name]
            except warpsmith.CompileError as error:
                # Only a fault of the spec will be one next time too.
                location, _, reason = str(error).partition("\n")[0].partition(": ")
                if not location.startswith(f"{source.absolute()}:"):
                    raise
                reason = reason.removeprefix("kernels[0].")
                source.with_suffix(".refused").write_text(reason, "utf-8")
                raise warpsmith.CompileError(reason) from error

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        """The kernel releases it when a process dies."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / f"{name}.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
