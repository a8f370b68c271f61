"""What can be known of the SM100 kernels without the card: refusals, machine code, and the plans for few tokens."""

import json
import re

import pytest

from benchmarks.machine_code import sm100
from benchmarks.machine_code.variants import count, decode_plans, tile_of, variants_of
from tests.cli.test_sm120 import refusal
from tests.cli.tool import compile_to, warpsmith, write_spec
from tests.kernels.format_oracle import BF16, INT4
from tests.kernels.gemm_oracle import FP8, MX, gemm, operand
from tests.kernels.sm120_oracle import microscaled, nvfp4


@pytest.mark.parametrize(
    ("a", "b", "named"),
    [
        (operand(16, "ue4m3"), operand(16, "ue4m3"), "a (e4m3 with one ue4m3 scale for each 16 k)"),
        (nvfp4()["a"], operand(32, type="e2m1"), "b (e2m1 with one ue8m0 scale for each 32 k)"),
        (operand(48), MX["b"], "a (e4m3 with one ue8m0 scale for each 48 k)"),
    ],
)
def test_a_format_that_the_instruction_lacks(tmp_path, a, b, named):
    message = refusal(tmp_path, gemm(64, 256, {"a": a, "b": b}), "sm_103a")
    assert "sm_103a cannot multiply" in message
    assert named in message
    assert "It takes any two of e4m3, e5m2, e3m2, e2m3 and e2m1 with ue8m0 scales" in message


@pytest.mark.parametrize(
    ("keys", "schedule", "reason"),
    [
        ({}, {"pingpong": True}, "tcgen05 has them in tensor memory"),
        ({}, {"stream_k": 2}, "stream_k must be 1"),
        ({}, {"tile_m": 64}, "takes 128 rows at a time"),
        ({}, {"tile_n": 128, "multicast_a": True}, "a pair of blocks shares the N side"),
        ({"layout": "masked", "groups": 2}, {"tile_n": 128, "multicast_b": True}, "may be of different groups"),
        ({"a": BF16, "b": INT4}, {"tile_m": 128, "tile_n": 8}, "a multiple of 16 tokens"),
        (
            {"a": BF16, "b": INT4},
            {"tile_m": 64, "tile_n": 8, "tile_k": 128, "blocks_per_sm": 3},
            "columns of tensor memory",
        ),
    ],
)
def test_a_schedule_that_cannot_be_right(tmp_path, keys, schedule, reason):
    assert reason in refusal(tmp_path, gemm(256, 256, MX, schedule=schedule) | keys, "sm_100a")


def pytest_generate_tests(metafunc):
    if metafunc.function is not test_machine_code:
        return
    cases = [("NVFP4", "sm_100a"), ("FP8, f32 block scales", "sm_103a"), ("bf16 by INT4", "sm_100f")]
    if metafunc.config.option.exhaustive:
        cases = [(name, arch) for name in sm100.FORMATS for arch in ("sm_100a", "sm_100f", "sm_103a")]
    metafunc.parametrize(("name", "arch"), cases)


def test_machine_code(name, arch):
    """No variant spills, and the issuer's loop has the MMAs of one stage."""
    variants = variants_of(sm100.FORMATS[name], arch)
    assert [variant.tile[1] for variant in variants[:5]] == [8, 16, 32, 64, 128]
    assert variants[-1].name.endswith("_paired")
    for variant in variants:
        instruction, needed = sm100.needed_mmas(variant)
        loop = variant.shortest_loop(sm100.MMA)
        assert count(instruction, loop) == count(sm100.MMA, loop) == needed, variant.name


GATED = {"layout": "offsets", "groups": 32, "epilogue": {"bias": True, "gate": {}}}


@pytest.mark.parametrize(
    "spec",
    [
        gemm(328, 1056, nvfp4()),
        gemm(5760, 2880, microscaled("e4m3", "e2m1")) | GATED,
        gemm(3072, 4096, nvfp4()) | GATED,
        gemm(5120, 2880, {"a": BF16, "b": BF16}, epilogue={"bias": True}),
    ],
    ids=["scales_end_inside_a_word", "gated_with_a_tail", "gated_row_major_scales", "wide_bias"],
)
def test_what_takes_most_registers_spills_none(tmp_path, spec):
    assert compile_to(
        tmp_path / "k.wsb", write_spec(tmp_path, {"name": "k"} | spec), "--strict", arch="sm_100a"
    ).exists()


def register_limits(ptx):
    return [(int(limit), int(threads)) for limit, threads in re.findall(r"setmaxnreg\S+ (\d+); // (\d+) threads", ptx)]


def test_a_small_spill_is_cured_with_the_registers_that_the_block_has(tmp_path):
    """Asking for more would hang a card."""
    layer = {"op": "moe_layer", "hidden": 2880, "intermediate": 2880, "routed": {"experts": 32, "top_k": 4}}
    spec = write_spec(tmp_path, {"name": "k"} | layer | microscaled("e2m1", "e2m1"))
    bundle = compile_to(tmp_path / "k.wsb", spec, "--strict", arch="sm_100a")
    warpsmith("extract", bundle, "-o", tmp_path)
    (kernel,) = json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"]
    kept = set()
    for launch in (launch for variant in kernel["variants"] for launch in variant["launches"]):
        if limits := register_limits((tmp_path / f"{launch['symbol']}.sm_100a.ptx").read_text()):
            assert sum(threads for _, threads in limits) == launch["threads"]
            assert sum(limit * threads for limit, threads in limits) <= launch["registers"] * launch["threads"]
            kept.add(tuple(limits))
    modules = warpsmith("compile", spec, "--arch", "sm_100a", "--emit", "ptx").stdout.split("// -----")
    assert kept - {tuple(register_limits(module)) for module in modules}


@pytest.mark.parametrize("recipe", [FP8, MX], ids=["f32", "mxfp8"])
def test_decode_shapes_fill_the_card(recipe):
    """Block scales need tiles of 128 weights, and at most 8 blocks share one."""
    for shape, variant, blocks in decode_plans(recipe, "sm_100a"):
        assert tile_of(variant)[1] == (8 if shape.rows <= 8 else 16)
        assert blocks >= sm100.SMS or (recipe is MX and "split8" in variant), shape
