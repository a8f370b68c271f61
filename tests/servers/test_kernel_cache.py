"""Where a server's kernels come from, and what happens when they do not."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest
import torch
import warpsmith
import warpsmith_plugins
from warpsmith_plugins import readers
from warpsmith_plugins.cache import Cache
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.settings import Settings
from warpsmith_plugins.store import Store, UnservedError, kernels
from warpsmith_plugins.takeover import Takeover

from tests.cli.tool import ROOT

NORM = {"op": "add_rmsnorm", "hidden": 64, "dtype": "bf16"}
CPU = torch.device("cpu")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_CACHE", str(tmp_path / "a cache"))
    return Settings.from_environment()


def origin(settings, spec=NORM):
    store = Store(settings, CPU)
    store.get(spec)
    (where,) = store.origins
    return where


def python(*arguments, **environment):
    folder = os.path.dirname(os.path.dirname(warpsmith.__file__))
    environment = {**os.environ, "PYTHONPATH": folder, **environment}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_ranks_that_start_together_compile_once(settings, tmp_path, monkeypatch):
    counting = tmp_path / "compiler"
    counting.write_text(f'#!/bin/sh\necho >> "$0.calls"\nexec {warpsmith._compile._compiler()} "$@"\n')
    counting.chmod(0o755)
    monkeypatch.setenv("WARPSMITH", str(counting))
    with ThreadPoolExecutor(4) as ranks:
        list(ranks.map(origin, [settings] * 4))
    assert origin(settings) == "from the cache"
    assert (tmp_path / "compiler.calls").read_text() == "\n"


def test_a_damaged_bundle_is_compiled_again(settings):
    origin(settings)
    (bundle,) = settings.cache.rglob("*.wsb")
    bundle.write_bytes(bundle.read_bytes()[:1000])
    assert [origin(settings), origin(settings)] == ["compiled", "from the cache"]


def test_a_bundle_of_other_kernels_is_compiled_again(settings):
    origin(settings)
    shutil.copy(ROOT / "tests/compatibility/format1.wsb", *settings.cache.rglob("*.wsb"))
    assert [origin(settings), origin(settings)] == ["compiled", "from the cache"]


@pytest.mark.parametrize("content", [b"", b"\0" * 40, b"\xff\xfe"], ids=len)
def test_a_damaged_refusal_refuses_nothing(settings, content):
    """A crash or a full disk leaves such files, and a reader can meet an empty one while it is written."""
    name = Cache(settings.cache, "sm_90a").request(NORM)
    next(settings.cache.rglob(f"{name}.json")).with_suffix(".refused").write_bytes(content)
    assert origin(settings) == "compiled"


def test_a_damaged_request_is_neither_built_nor_refused_for_good(settings):
    cache, random = Cache(settings.cache, "sm_90a"), Random(0)
    name = cache.request(NORM)
    (path,) = settings.cache.rglob("*.json")
    intact = path.read_bytes()
    damages = [intact[:length] for length in range(len(intact))] + [b"[]", b'{"kernels": [1]}', b"[" * 100_000]
    for place in range(len(intact)):
        damages.append(intact[:place] + bytes([intact[place] ^ 1 << random.randrange(8)]) + intact[place + 1 :])
    for content in damages:
        path.write_bytes(content)
        with pytest.raises(warpsmith.CompileError, match="is damaged"):
            cache.build(name)
    assert origin(settings) == "compiled"


def test_a_given_bundle_comes_first(settings, tmp_path):
    origin(settings)
    warpsmith.compile({**NORM, "name": "mine", "eps": 1e-3}, "sm_90a", tmp_path / "given.wsb").close()
    store = Store(replace(settings, bundles=(tmp_path / "given.wsb",)), CPU)
    assert kernels[store.get(NORM)].name == "mine"


def test_strict_mode_makes_a_miss_an_error_that_one_command_mends(settings):
    strict = replace(settings, strict=True)
    with pytest.raises(warpsmith.MissingKernelError, match=r"WARPSMITH_STRICT.*add_rmsnorm.*warpsmith-cache fill"):
        origin(strict)
    assert python("-m", "warpsmith_plugins.command", "fill", "--arch", "sm_90a").returncode == 0
    assert origin(strict) == "from the cache"


def test_a_refusal_is_kept_but_a_missing_compiler_is_not(settings, monkeypatch):
    odd = {**NORM, "hidden": 65}
    with pytest.raises(UnservedError, match=r"^hidden: 65"):
        origin(settings, odd)
    with monkeypatch.context() as without:
        without.setenv("WARPSMITH", "/nowhere")
        with pytest.raises(UnservedError, match=r"^hidden: 65"):
            origin(replace(settings, strict=True), odd)
        with pytest.raises(UnservedError, match="cannot start the compiler"):
            origin(settings)
    assert origin(settings) == "compiled"


def test_a_cache_that_cannot_be_written_leaves_the_layer(settings):
    settings.cache.write_text("a file")
    with pytest.raises(UnservedError, match="a cache"):
        origin(settings)


def test_a_kernel_that_fails_its_check_is_not_used(monkeypatch):
    layer = torch.nn.Linear(256, 8, dtype=torch.bfloat16)
    checking = replace(Settings.from_environment(), self_check=True)

    def take():
        takeover = Takeover("server", checking, CPU)
        matrix = readers.unquantized(readers.Parameters(layer, [8]))
        takeover.take("layer", lambda store: Linear(store, matrix, torch.bfloat16, out=torch.float32))
        return takeover.table()

    assert "warpsmith  bf16 x bf16" in take()
    right = Linear.multiply
    monkeypatch.setattr(Linear, "multiply", lambda *call: right(*call) * 1.02)
    assert "server  it failed its check on this GPU: a relative error of 0.02 at 1 rows" in take()


def test_switched_off_nothing_is_imported():
    code = "import sys, warpsmith_plugins as p; p.start_vllm(); p.start_sglang(); print(*sys.modules)"
    modules = python("-c", code, WARPSMITH_ENABLE="").stdout.split()
    assert "warpsmith_plugins" in modules
    assert not {"warpsmith", "torch", "vllm", "sglang", "tvm_ffi"} & set(modules)


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_an_unknown_release_keeps_its_own_kernels(server, monkeypatch):
    said = []
    monkeypatch.setattr(warpsmith_plugins, "version", lambda _: "9.9.0")
    monkeypatch.setattr(warpsmith_plugins, "import_module", pytest.fail)
    monkeypatch.setattr(
        warpsmith_plugins.getLogger(f"{server}.warpsmith"), "warning", lambda *parts: said.append(parts)
    )
    start = getattr(warpsmith_plugins, f"start_{server}")
    start()
    assert "but this is 9.9.0" in said[0][1]
    monkeypatch.setenv("WARPSMITH_STRICT", "1")
    with pytest.raises(SystemExit, match=r"9\.9\.0"):
        start()


@pytest.mark.parametrize(("name", "value"), [("WARPSMITH_STRICT", "maybe"), ("WARPSMITH_SKIP", "(")])
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=name):
        Settings.from_environment()


@pytest.mark.filterwarnings("ignore:Possible (nested|set)")
@pytest.mark.parametrize("name", ["BUNDLE", "CACHE", "STRICT", "SKIP", "ARCH", "SELF_CHECK", "ALLREDUCE"])
def test_any_setting_is_read_or_named(name, monkeypatch):
    random = Random(0)
    pieces = [
        *"~/:.*()[]{}\\?|, 01",
        "~nobody_here",
        "on",
        "a{99999999999999999999}",
        "(" * 2000,
        "\udcff",
        "(?au)",
        "(?a)(?u)",
    ]
    for _ in range(300):
        monkeypatch.setenv(f"WARPSMITH_{name}", "".join(random.choices(pieces, k=random.randint(1, 4))))
        try:
            Settings.from_environment()
        except ValueError as error:
            assert f"WARPSMITH_{name}" in str(error)  # noqa: PT017
