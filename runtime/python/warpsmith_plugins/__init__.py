"""The entry points that servers call. Until WARPSMITH_ENABLE is set they import nothing, not even the runtime."""

from importlib import import_module
from importlib.metadata import version
from logging import getLogger

from warpsmith_plugins.settings import is_on

#: The releases whose layers the plug-ins have been run against.
KNOWN_RELEASES = {"vllm": ("0.35", "0.36"), "sglang": ("1.0",)}


def _start(server: str) -> None:
    if not is_on("WARPSMITH_ENABLE"):
        return
    release, known = version(server), KNOWN_RELEASES[server]
    if ".".join(release.split(".")[:2]) in known:
        import_module(f"warpsmith_plugins.{server}").install()
        return
    fault = f"warpsmith knows {server} {' and '.join(known)}, but this is {release}"
    if is_on("WARPSMITH_STRICT"):
        # Servers log a plug-in's exception and go on.
        raise SystemExit(f"{fault}, and WARPSMITH_STRICT is set")
    getLogger(f"{server}.warpsmith").warning("%s: every layer stays with its own kernels", fault)


def start_vllm() -> None:
    _start("vllm")


def start_sglang() -> None:
    _start("sglang")
