"""`scaled_gemm` by the block-scaled mma.sync: natively on the simulator and on SM120, and emulated on Hopper."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.gemm_oracle import FP8, MX, gemm, operand, relative_error
from tests.kernels.harness import case_id
from tests.kernels.quantized import assert_quantized, blank_quantized
from tests.kernels.sm120_oracle import (
    PAIRS,
    SUM_ERROR,
    BlockScaledProduct,
    check_every_pair_of_scale_bytes,
    microscaled,
    nvfp4,
)

TILE_N = (8, 16, 32, 64, 128)
ROWS = (1, 7, 8, 9, 16, 17, 129)
MXFP4, W4A8, NVFP4 = microscaled("e2m1", "e2m1"), microscaled("e4m3", "e2m1"), nvfp4()
KINDS = {"mxfp8": MX, "w4a8": W4A8, "mxfp4": MXFP4, "nvfp4": NVFP4, "f32": FP8}
FEW = {"tile_n": 8}
MANY = {"swap_ab": False, "tile_m": 128, "tile_n": 32}


def emulated(spec):
    return spec | {"schedule": spec.get("schedule", {}) | {"emulate_sm120": True}}


def pytest_generate_tests(metafunc):
    """On the simulator the emulation would only repeat each test, so it has one of its own there."""
    if "compile_gemm" in metafunc.fixturenames:
        ways = ["native"] if metafunc.config.option.device == "sim" else ["native", "emulated"]
        metafunc.parametrize("compile_gemm", ways, indirect=True)


@pytest.fixture
def compile_gemm(request, device):
    is_spark = device.name == "cuda" and device.torch.cuda.get_device_capability() == (12, 1)

    def compile_spec(spec):
        if request.param == "native":
            return device.compile(spec, "sm_121a" if is_spark else "sm_120a")
        return device.compile(emulated(spec) if spec["op"] == "scaled_gemm" else spec)

    return compile_spec


def tile_n_of(variant):
    return int(variant.name.split("x")[1])


@pytest.mark.parametrize(("turn", "recipe"), list(enumerate(PAIRS.values())), ids=PAIRS)
def test_every_pair_tile_n_and_m(pytestconfig, compile_gemm, turn, recipe):
    """Without --exhaustive a pair takes one tile N, such that each type meets each of them on either side."""
    wanted = TILE_N if pytestconfig.option.exhaustive else (TILE_N[(turn + turn // 5) % 5],)
    pins = {} if len(wanted) > 1 else {"tile_n": wanted[0], "tile_m": 64}
    spec = gemm(24, 160, recipe, out="f32", schedule=pins)
    kernel = compile_gemm(spec)
    assert tuple(map(tile_n_of, kernel.raw.variants)) == wanted
    for rows in ROWS:
        BlockScaledProduct(spec, rows, seed=rows).check_every_variant(kernel)


@pytest.mark.parametrize(
    "recipe", [microscaled("e3m2", "e5m2"), microscaled("e2m1", "e2m3"), MXFP4, NVFP4], ids=case_id
)
def test_the_emulation_on_hopper(device, recipe):
    spec = gemm(24, 160, recipe, out="f32", schedule={"tile_n": 16})
    BlockScaledProduct(spec, 17).check(device.compile(emulated(spec)))


def test_the_rows_choose_the_tile(device):
    spec = gemm(16384, 32, MXFP4)
    if device.name != "sim":
        pytest.skip("plans with host arrays")
    kernel = device.compile(spec, "sm_120a").raw
    for rows, tile_n in (1, 8), (8, 8), (9, 16), (16, 16), (17, 32), (33, 64), (65, 128):
        shapes = {"a": (rows, 16), "a_scale": (rows, 1), "b": (16384, 16), "b_scale": (16384, 1)}
        inputs = {name: blank(shape, "u8") for name, shape in shapes.items()}
        assert tile_n_of(kernel.plan(**inputs, out=blank((rows, 16384), "bf16")).variant) == tile_n


@pytest.mark.parametrize("pingpong", [False, True], ids=["cooperative", "pingpong"])
@pytest.mark.parametrize("swapped", [False, True], ids=["straight", "swapped"])
@pytest.mark.parametrize("tile_n", TILE_N)
def test_tiles_in_turn(compile_gemm, tile_n, swapped, pingpong):
    """One block takes four or more tiles, with tails on every side. The formats take turns too."""
    recipe = list(KINDS.values())[(TILE_N.index(tile_n) + 2 * swapped + pingpong) % len(KINDS)]
    schedule = {"swap_ab": swapped, "tile_m": 64, "tile_n": tile_n, "pingpong": pingpong}
    tokens, weights = (tile_n, 64) if swapped else (64, tile_n)
    spec = gemm(weights + 8, 288, recipe, schedule=schedule)
    BlockScaledProduct(spec, tokens + 1).check(compile_gemm(spec), sm_limit=1)


@pytest.mark.parametrize("recipe", KINDS.values(), ids=KINDS)
def test_split_k_and_many_laps_of_the_ring(compile_gemm, recipe):
    spec = gemm(72, 2880, recipe, out="f32", schedule=FEW | {"split_k": 4, "stages": 2})
    BlockScaledProduct(spec, 7).check(compile_gemm(spec), sm_limit=4)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [MX, W4A8, NVFP4, FP8], ids=["mxfp8", "w4a8", "nvfp4", "f32"])
def test_a_models_shape_fills_a_gpu(compile_gemm, recipe):
    spec = gemm(2112, 2880, recipe, layout="offsets", groups=2)
    kernel = compile_gemm(spec)
    product = BlockScaledProduct(spec, [1001, 7])
    inputs, want, error = product.inputs(), product.exact(), SUM_ERROR * product.magnitudes()
    for variant in kernel.variants:
        out = product.blank()
        kernel(**inputs, out=out, variant=variant)
        product.assert_close(out, want, error)


@pytest.mark.parametrize("layout", ["contiguous", "masked", "offsets"])
@pytest.mark.parametrize(
    ("recipe", "schedule"),
    [(W4A8, FEW), (nvfp4(scale_layout="swizzled_128x4"), MANY), (FP8, {"tile_n": 16})],
    ids=["w4a8", "nvfp4", "f32"],
)
def test_groups_with_their_own_global_scales(compile_gemm, layout, recipe, schedule):
    spec = gemm(40, 192, recipe, layout=layout, groups=5, schedule=schedule)
    kernel, product = compile_gemm(spec), BlockScaledProduct(spec, [3, 0, 129 if schedule is MANY else 17, 8, 1])
    group_alpha, out = place([0.75, 1, 3, -5, 7], "f32"), product.blank()
    kernel(**product.inputs(), group_alpha=group_alpha, out=out, sm_limit=2)
    alphas = group_alpha[product.groups[product.groups >= 0], None]
    product.assert_close(out, alphas * product.exact(), SUM_ERROR * np.abs(alphas) * product.magnitudes())


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (operand(32, scale_layout="packed_i32"), operand(32, scale_layout="swizzled_128x4")),
        (operand(128, scale_layout="swizzled_128x4"), operand(64, rows=24, scale_layout="packed_i32")),
        (operand(416), operand(128, rows=128, type="e2m1")),
        (nvfp4(scale_layout="swizzled_128x4")["a"], nvfp4(rows=16, scale_layout="packed_i32")["b"]),
        (operand(128), operand(128, "f32", rows=128)),
        (operand(32, "f32", type="e5m2"), operand(416, "f32")),
    ],
    ids=case_id,
)
@pytest.mark.parametrize("schedule", [{"tile_m": 128, "tile_n": 128, "tile_k": 64}, FEW | {"tile_k": 256}], ids=case_id)
def test_blocks_and_scale_layouts(compile_gemm, a, b, schedule):
    """K ends inside a word of scales, whose padding is NaN. A stage has half a word of them, or several."""
    spec = gemm(136, 416, {"a": a, "b": b}, out="f32", schedule=schedule)
    BlockScaledProduct(spec, 9 if schedule["tile_n"] == 8 else 37).check(compile_gemm(spec))


@pytest.mark.parametrize("recipe", [MX, NVFP4], ids=["mxfp8", "nvfp4"])
def test_scales_take_any_strides(compile_gemm, recipe):
    spec = gemm(24, 256, recipe, out="f32", schedule=FEW)
    kernel, product = compile_gemm(spec), BlockScaledProduct(spec, 11)
    for layout in {}, {"pad": 4}, {"pad": 1}, {"shift": 2}, {"step": 4}, {"transposed": True}:
        out = product.blank()
        kernel(**product.inputs(**layout), out=out)
        product.assert_close(out)


@pytest.mark.parametrize("element", ["e4m3", "e2m1"])
def test_every_pair_of_scale_bytes(compile_gemm, element):
    spec = gemm(256, 32, microscaled(element, element), out="f32", schedule={"tile_m": 128, "tile_n": 128})
    check_every_pair_of_scale_bytes(compile_gemm(spec), spec)


def test_a_nan_stays_in_its_row_or_column(compile_gemm):
    spec = gemm(24, 256, MX, out="f32", schedule=FEW)
    kernel, product = compile_gemm(spec), BlockScaledProduct(spec, 6)
    product.codes["a"][1, 5] = product.codes["b"][2, 40] = np.nan
    product.scales["a"][4, 1] = product.scales["b"][11, 7] = 0xFF
    assert np.isnan(product.check(kernel)).sum() == 2 * 24 + 2 * 6 - 4


@pytest.mark.parametrize("recipe", [W4A8, FP8], ids=["w4a8", "f32"])
def test_batch_invariant_rows(compile_gemm, recipe):
    spec = gemm(16, 1024, recipe, out="f32", batch_invariant=True)
    first, *others = BlockScaledProduct(spec, 9).check_every_variant(compile_gemm(spec))
    for out in others:
        assert_same_bits(out, first)


@pytest.mark.parametrize("schedule", [FEW | {"split_k": 2}, {"swap_ab": False, "tile_m": 64}], ids=case_id)
def test_epilogues_up_to_the_next_operand(compile_gemm, schedule):
    epilogue, to = {"bias": True, "gate": {}}, NVFP4["a"]
    spec = gemm(160, 128, NVFP4, layout="offsets", groups=2, epilogue=epilogue, schedule=schedule)
    plain, fused = compile_gemm(spec), compile_gemm(spec | {"epilogue": epilogue | {"quantize": to}})
    product = BlockScaledProduct(spec, [9, 3])
    live = product.groups >= 0
    inputs = product.inputs() | {"bias": normal(1, (2, 160), "bf16"), "alpha": 2.0**-10}
    out, outputs = product.blank(80), blank_quantized(to, len(live), 80)
    plain(**inputs, out=out)
    fused(**inputs, **outputs)

    gate, up = np.split(2.0**-10 * product.exact() + inputs["bias"][product.groups[live]].astype(np.float64), 2, axis=1)
    assert relative_error(out[live], gate / (1 + np.exp(-gate)) * up) < 3e-3
    assert_quantized(to, out[live], *(tensor[live] for tensor in outputs.values()))


@pytest.mark.parametrize(
    ("to", "error"),
    [
        (operand(32, scale_layout="packed_i32"), 0.05),
        (operand(32, type="e5m2"), 0.1),
        (operand(32, type="e3m2"), 0.1),
        (operand(32, type="e2m3", scale_layout="swizzled_128x4"), 0.06),
        (MXFP4["a"], 0.2),
        (nvfp4(scale_layout="swizzled_128x4")["a"], 0.16),
    ],
    ids=lambda value: case_id(value) if isinstance(value, dict) else "",
)
def test_quantize_makes_the_operands(compile_gemm, to, error):
    """`error` is what the format's rounding costs on normal data; any slip in a layout gives about 1."""
    quantize = compile_gemm({"op": "quantize", "width": 192, "dtype": "bf16", "to": to})
    kernel = compile_gemm(gemm(40, 192, {"a": to, "b": to}, out="f32", schedule=FEW))
    x, inputs, out = {"a": normal(0, (7, 192), "bf16"), "b": normal(1, (40, 192), "bf16")}, {}, blank((7, 40), "f32")
    for side, rows in x.items():
        outputs = blank_quantized(to, len(rows), 192)
        quantize(x=rows, **outputs)
        inputs |= {side: outputs["q"], f"{side}_scale": outputs["q_scale"]}
    kernel(**inputs, out=out)
    assert relative_error(out, x["a"].astype(np.float64) @ x["b"].astype(np.float64).T) < error
