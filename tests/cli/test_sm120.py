"""What can be known of the SM120 kernels without the card: refusals, machine code, and that a fault would show."""

import re

import pytest
import warpsmith as runtime

from benchmarks.machine_code import sm120
from benchmarks.machine_code.variants import decode_plans, variants_of
from tests.cli.tool import compile_to, warpsmith, write_spec
from tests.kernels.gemm_oracle import FP8, MX, gemm, operand
from tests.kernels.mutation import rewritten, with_lanes_traded
from tests.kernels.sm120_oracle import PAIRS, BlockScaledProduct, microscaled, nvfp4

NVFP4 = nvfp4()


def spec_file(folder, spec):
    return write_spec(folder, {"name": "k", **spec})


def refusal(folder, spec, arch="sm_120a"):
    return warpsmith("compile", spec_file(folder, spec), "--arch", arch, "--emit", "tile", status=1).stderr


@pytest.mark.parametrize(
    ("a", "b", "named"),
    [
        (operand(16, "ue4m3"), operand(16, "ue4m3"), "a (e4m3 with one ue4m3 scale for each 16 k)"),
        (operand(16, type="e2m1"), operand(16, type="e2m1"), "a (e2m1 with one ue8m0 scale for each 16 k)"),
        (NVFP4["a"], operand(32, "ue4m3", type="e2m1"), "b (e2m1 with one ue4m3 scale for each 32 k)"),
        (NVFP4["a"], operand(32, type="e2m1"), "b (e2m1 with one ue8m0 scale for each 32 k)"),
        (MX["a"], operand(256, "f32", type="e3m2"), "b (e3m2 with one f32 scale for all of k)"),
        (operand(48), MX["b"], "a (e4m3 with one ue8m0 scale for each 48 k)"),
    ],
)
def test_a_format_that_the_instruction_lacks(tmp_path, a, b, named):
    message = refusal(tmp_path, gemm(64, 256, {"a": a, "b": b}))
    assert "sm_120a cannot multiply" in message
    assert named in message
    assert "It takes any two of e4m3, e5m2, e3m2, e2m3 and e2m1 with ue8m0 scales" in message


@pytest.mark.parametrize("element", ["e3m2", "e2m3", "e2m1"])
@pytest.mark.parametrize("arch", ["sm_89", "sm_90a"])
def test_fp6_and_fp4_on_another_target(tmp_path, arch, element):
    # Hopper takes e2m1 weights, but no such activations.
    pair = (element, element) if (arch, element) == ("sm_90a", "e2m1") else ("e4m3", element)
    message = refusal(tmp_path, gemm(64, 256, microscaled(*pair)), arch)
    for word in arch, element, "e4m3", "e5m2", "sm_100a or later":
        assert word in message


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        ({"multicast_b": True}, "no multicast"),
        ({"widen": True}, "applies scales itself"),
        ({"tile_n": 12}, "tile_n of 8"),
        ({"tile_n": 128, "tile_k": 128, "stages": 4}, "but a block has 101376"),
    ],
)
def test_a_schedule_that_cannot_be_right(tmp_path, schedule, reason):
    assert reason in refusal(tmp_path, gemm(256, 256, MX, schedule=schedule))


@pytest.mark.parametrize("recipe", [microscaled("e2m3", "e2m1"), NVFP4], ids=["fp6-fp4", "nvfp4"])
def test_verify(tmp_path, recipe):
    spec = gemm(24, 192, recipe, layout="offsets", groups=2, schedule={"tile_n": 32})
    warpsmith("verify", compile_to(tmp_path / "k.wsb", spec_file(tmp_path, spec), "--no-cubin", arch="sm_121a"))


def with_lanes_swapped(bundle, operand_from_end, lanes):
    """The bundle, with two lanes trading one scale register before each MMA."""

    def swap(match):
        scales = re.findall(rb"%r\d+", match[0])[-operand_from_end]
        head, _, tail = match[0].rpartition(scales + b",")
        return with_lanes_traded(scales, lanes, head + b"moved," + tail)

    return rewritten(bundle, rb"mma\.sync[^;]*;", swap)


@pytest.mark.parametrize("recipe", [MX, microscaled("e2m1", "e2m1"), NVFP4], ids=["mxfp8", "mxfp4", "nvfp4"])
def test_swapping_two_scale_lanes_is_caught(tmp_path, recipe):
    spec = gemm(16, 128, recipe, out="f32", schedule={"tile_n": 8})
    bundle = compile_to(tmp_path / "k.wsb", spec_file(tmp_path, spec), "--no-cubin", arch="sm_120a").read_bytes()
    product = BlockScaledProduct(spec, 8)

    def check(side, lanes):
        path = tmp_path / f"{side}{lanes}.wsb"
        path.write_bytes(with_lanes_swapped(bundle, {"a": 2, "b": 1}[side], lanes))
        product.check(runtime.load(path)["k"])

    # The instruction ignores these lanes, which shows that the edit itself does no harm.
    check("a", (2, 7))
    check("b", (1, 5))
    for side, lanes in ("a", (0, 1)), ("a", (5, 29)), ("b", (0, 4)), ("b", (24, 28)):
        with pytest.raises(AssertionError, match="wrong"):
            check(side, lanes)


def pytest_generate_tests(metafunc):
    if metafunc.function is not test_machine_code:
        return
    cases = {"nvfp4": (NVFP4, "sm_120a")}
    if metafunc.config.option.exhaustive:
        cases = {name: (recipe, "sm_120a") for name, recipe in (PAIRS | {"f32": FP8}).items()}
        cases |= {f"{name}-sm_121a": (recipe, "sm_121a") for name, recipe in sm120.FORMATS.items()}
    metafunc.parametrize(("recipe", "arch"), cases.values(), ids=cases)


def test_machine_code(recipe, arch):
    """No variant spills, and a stage has as many block-scaled MMAs as its tile needs."""
    variants = variants_of(recipe, arch)
    assert [variant.tile[1] for variant in variants] == [8, 16, 32, 64, 128]
    for variant in variants:
        assert sm120.step_of(variant)[0] == sm120.needed_mmas(variant)


def test_decode_shapes_fill_the_card():
    for shape, variant, blocks in decode_plans(MX, "sm_120a"):
        assert variant.split("x")[1] == ("8" if shape.rows <= 8 else "16")
        assert blocks >= sm120.SMS, shape
