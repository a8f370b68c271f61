"""`compile`, `find` and `supports`."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import warpsmith

from tests.cli.tool import COMPILER

# Sizes that no other test loads.
ROUTER = {"experts": 11, "top_k": 3, "dtype": "f32"}
TO = {"type": "e4m3", "block": [1, 32], "scale": "ue8m0"}
QUANTIZE = {"width": 416, "dtype": "f16"}


@pytest.fixture(scope="module")
def bundle():
    entries = [
        {"name": "capped", "op": "moe_route", **ROUTER, "softcap": 30},
        {"name": "plain", "op": "moe_route", **ROUTER, "scale": 2.5, "groups": 1, "batch_invariant": True},
        {"op": "quantize", **QUANTIZE, "to": TO},
    ]
    with warpsmith.compile(entries, "sm_90a") as compiled:
        yield compiled


def test_keys_that_are_left_out_must_have_their_default(bundle):
    assert warpsmith.find("moe_route", **ROUTER) is bundle["plain"]
    assert warpsmith.find("moe_route", **ROUTER, scoring="softmax", softcap=30.0) is bundle["capped"]
    assert warpsmith.find("quantize", **QUANTIZE, to=TO | {"block": (1, 32)}) is bundle["quantize"]
    for kernel in bundle.values():
        assert warpsmith.find(kernel.spec["op"], **kernel.spec) is kernel


def test_there_is_no_near_match(bundle):
    assert warpsmith.supports("moe_route", **ROUTER, scale=2.5)
    for change in ({"scale": 3}, {"top_k": 2}, {"top_k": None}, {"renormalize": True}, {"no_such_key": 1}):
        assert not warpsmith.supports("moe_route", **ROUTER | change)
    assert not warpsmith.supports("quantize", **QUANTIZE, to=TO | {"scale_layout": "packed_i32"})


def test_the_commands_in_a_miss_build_the_kernel(bundle, tmp_path):
    wanted = ROUTER | {"scoring": "none"}
    with pytest.raises(warpsmith.MissingKernelError, match='The nearest, "plain", has scoring = "softmax"') as miss:
        warpsmith.find("moe_route", **wanted)
    commands = "\n".join(str(miss.value).splitlines()[-2:])
    path = f"{Path(COMPILER).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    with warpsmith.load(tmp_path / "moe_route.wsb"):
        routed = warpsmith.find("moe_route", **wanted).run(np.arange(11, dtype=np.float32)[None])
    assert routed["ids"].tolist() == [[10, 9, 8]]
    assert not warpsmith.supports("moe_route", **wanted)


def test_compile_passes_on_what_went_wrong(monkeypatch):
    with pytest.raises(warpsmith.CompileError, match=r"kernels\[0\]\.top_k"):
        warpsmith.compile({"op": "moe_route", **ROUTER, "top_k": 12}, ["sm_80", "sm_90a"])
    monkeypatch.setenv("WARPSMITH", "/no/such/compiler")
    with pytest.raises(warpsmith.CompileError, match="cannot start the compiler"):
        warpsmith.compile("spec.json", "sm_90a")


def test_compile_passes_on_warnings(monkeypatch):
    monkeypatch.setenv("WARPSMITH_PTXAS", "none")
    with pytest.warns(UserWarning, match="ptxas was not found"):
        warpsmith.compile({"op": "moe_route", **ROUTER}, "sm_90a").close()


@pytest.mark.parametrize("spelling", ["float32", "FP32", " torch.float ", np.float32, np.dtype("f4")], ids=repr)
def test_find_reads_a_type_as_compile_does(spelling):
    keys = {"experts": 13, "top_k": 1, "dtype": spelling, "scoring": "Sqrt-Softplus", "_note": "mine"}
    with warpsmith.compile({"name": "k", "op": "MoE-Route", **keys}, "sm_90a") as compiled:
        assert warpsmith.find("MoE-Route", **keys) is compiled["k"]
        assert not warpsmith.supports("moe_route", **keys | {"dtype": "float16"})
        assert not warpsmith.supports("moe_route", **keys, name="K")


def test_find_reads_nested_types_and_numbers_for_choices():
    to = {"type": "float4_e2m1fn_x2", "block": (1, 16), "scale": "float8_e4m3fn"}
    merge = {"form": "pair", "head_dim": 24, "dtype": "half", "lse_base": 2}
    with warpsmith.compile([{"op": "quantize", **QUANTIZE, "to": to}, {"op": "merge_states", **merge}], "sm_90a"):
        assert warpsmith.supports("quantize", **QUANTIZE, to=to)
        assert warpsmith.supports("merge_states", **merge)


def test_the_device_must_be_able_to_run_the_kernel(tmp_path):
    keys = ROUTER | {"experts": 14}
    for arch in ("sm_80", "sm_90a"):
        warpsmith.compile({"op": "moe_route", **keys}, arch, tmp_path / arch).close()
    with warpsmith.load(tmp_path / "sm_90a", simulated_arch="sm_89"):
        assert not warpsmith.supports("moe_route", **keys)
        with pytest.raises(warpsmith.MissingKernelError, match=r"built for sm_90a.*\(sm_89\) cannot run"):
            warpsmith.find("moe_route", **keys)
    with warpsmith.load(tmp_path / "sm_80", simulated_arch="sm_89") as older:
        with warpsmith.load(tmp_path / "sm_90a", simulated_arch="sm_89"):
            assert warpsmith.find("moe_route", **keys) is older["moe_route"]
        assert not warpsmith.supports("moe_route", **keys, device="cuda:99")
