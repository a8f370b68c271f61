"""The ways in which consumers decode 4-bit weights, and the scales that make them leave the fast one."""

import numpy as np
import pytest

from tests.kernels.arrays import DTYPES, assert_same_bits, blank, place
from tests.kernels.format_oracle import E2M1, FP8_ROWS, draw, pack_nibbles, relative_error
from tests.kernels.test_formats import PRODUCT_ERROR, SMALL_TILE, activate, product

FOUR_BIT = ["mxfp4", "nvfp4", "int4", "awq", "mxfp4_fp8"]
PERMUTED = {"permute_k": True, "tile_k": 256}
OWN_PRODUCERS = {"loaders": 7, "scale_loaders": 3, "weight_loader": True}
SHARED_SCALES = {"swap_ab": True, "tile_m": 192, "tile_n": 128, "warpgroups": 3, "scale_loaders": 2}


def run(kernel, a, b, rows, n, **options):
    out = blank((rows, n), "f32")
    kernel(**a, **b, out=out, **options)
    return out


@pytest.mark.parametrize("formats", FOUR_BIT)
@pytest.mark.parametrize("schedule", [PERMUTED | {"tile_n": 32}, PERMUTED | OWN_PRODUCERS | {"tile_m": 128}])
def test_permuted_k_with_tails(device, formats, schedule):
    spec, random = product(formats, 136, 608, out="f32", schedule=SMALL_TILE | schedule), np.random.default_rng(0)
    (a, x), (b, w) = draw(random, "a", spec["a"], 37, 608), draw(random, "b", spec["b"], 136, 608)
    assert relative_error(run(device.compile(spec), a, b, 37, 136), x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize(
    "schedule",
    [
        {"split_k": 2, "slice_k": 2, "permute_k": True},
        {"split_k": 4, "slice_k": 2, "loaders": 2, "stages": 2},
        {"split_k": 2, "slice_k": 4, "loaders": 1},
        {"split_k": 3, "slice_k": 2, "tile_n": 24, "permute_k": True},
    ],
)
def test_sliced_k_over_several_tiles(device, schedule):
    spec = product("int4", 200, 1184, out="f32", schedule=SMALL_TILE | {"tile_k": 64} | schedule)
    random = np.random.default_rng(1)
    (a, x), (b, w) = draw(random, "a", spec["a"], 41, 1184), draw(random, "b", spec["b"], 200, 1184)
    assert relative_error(run(device.compile(spec), a, b, 41, 200), x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize("formats", ["bf16", "mxfp4", "mxfp4_fp8"])
@pytest.mark.parametrize(("blocks", "tokens"), [(3, 72), (5, 40), (6, 24), (7, 56)])
def test_a_split_that_is_no_power_of_two(device, formats, blocks, tokens):
    schedule = SMALL_TILE | {"tile_m": 128, "tile_n": tokens, "split_k": blocks}
    spec, random = product(formats, 200, 1184, out="f32", schedule=schedule), np.random.default_rng(7)
    (a, x), (b, w) = draw(random, "a", spec["a"], 83, 1184), draw(random, "b", spec["b"], 200, 1184)
    assert relative_error(run(device.compile(spec), a, b, 83, 200, sm_limit=8), x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize("k", [1568, 1600, 1632, 1696])
@pytest.mark.parametrize("schedule", [{"tile_k": 128}, PERMUTED, {"tile_k": 256, "split_k": 2}])
def test_token_scales_outlast_the_ring_and_a_short_last_stage(device, k, schedule):
    """One block takes several tiles of tokens, whose scales differ widely. Row 5 leaves the fast way on a later lap."""
    spec = product("mxfp4_fp8", 72, k, out="f32", schedule=SMALL_TILE | {"stages": 3} | schedule)
    random = np.random.default_rng(8)
    (a, x), (b, w) = draw(random, "a", spec["a"], 41, k), draw(random, "b", spec["b"], 72, k)
    sizes = np.exp2(random.integers(-9, 9, (41, 1)))
    a["a_scale"] *= np.float32(sizes)
    b["b_scale"][5, 45] += 30
    w[5, 1440:1472] *= 2.0**30
    norms = np.linalg.norm(w, axis=1)
    out = run(device.compile(spec), a, b, 41, 72, sm_limit=2)
    assert relative_error(out / sizes / norms, x @ w.T / norms) < PRODUCT_ERROR


@pytest.mark.parametrize("formats", ["bf16", "nvfp4", "awq"])
@pytest.mark.parametrize(("k", "schedule"), [(96, {}), (512, {"split_k": 2, "slice_k": 2})])
def test_a_single_stage_starts_each_tile_afresh(device, formats, k, schedule):
    spec = product(formats, 200, k, out="f32", schedule=SMALL_TILE | {"tile_k": 128} | schedule)
    random = np.random.default_rng(2)
    (a, x), (b, w) = draw(random, "a", spec["a"], 41, k), draw(random, "b", spec["b"], 200, k)
    assert relative_error(run(device.compile(spec), a, b, 41, 200, sm_limit=2), x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize(("arch", "schedule"), [("sm_90a", {}), ("sm_90a", {"permute_k": True}), ("sm_80", {})])
@pytest.mark.parametrize("half", ["bf16", "f16"])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_every_integer_under_scales_of_every_binade(device, arch, schedule, half, has_zeros):
    """The scales rise with the rows, so the first tiles are folded and the last are not. Each token picks one code."""
    dtype, random = DTYPES[half], np.random.default_rng(2)
    exponents = np.linspace(*{"bf16": (-125, 119), "f16": (-24, 7)}[half], 256).round()
    scales = (np.exp2(exponents) * random.uniform(1, 2, 256) * random.choice([-1, 1], 256)).astype(dtype)[:, None]
    zeros = random.integers(0, 256, (256, 1), np.uint8) if has_zeros else np.full((256, 1), 8)
    weights = {"type": "u4", "block": [1, 32], "scale": half, "zero_point": has_zeros}
    spec = {"op": "gemm", "n": 256, "k": 32, "a": {"type": half}, "b": weights, "out": "f32"}
    codes = np.tile(np.arange(32) % 16, (256, 1))
    b = {"b": place(pack_nibbles(codes)), "b_scale": place(scales)} | ({"b_zero": place(zeros)} if has_zeros else {})
    kernel = device.compile(spec | {"schedule": SMALL_TILE | schedule}, arch)
    want = ((codes - zeros.astype(np.int64)) * scales.astype(np.float64)).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(run(kernel, {"a": place(np.eye(32), half)}, b, 32, 256), want.T)


@pytest.mark.parametrize("formats", ["mxfp4", "nvfp4", "int4", "awq"])
def test_strided_scales_give_the_same_bits(device, formats):
    """They also take the unfolded formula."""
    spec, random = product(formats, 72, 512, out="f32", schedule=SMALL_TILE | PERMUTED), np.random.default_rng(3)
    kernel = device.compile(spec)
    (a, _), (b, _) = draw(random, "a", spec["a"], 5, 512), draw(random, "b", spec["b"], 72, 512)
    transposed = b | {"b_scale": place(np.array(b["b_scale"].T, order="C")).T}
    assert_same_bits(run(kernel, a, transposed, 5, 72), run(kernel, a, b, 5, 72))


@pytest.mark.parametrize("schedule", [{}, {"permute_k": True}, {"split_k": 2}])
@pytest.mark.parametrize("span", [11, 12, 40])
def test_scales_far_apart_under_fp8(device, schedule, span):
    """Only the third of four stages has the span, which e4m3 holds up to 11. Each token picks one code."""
    spec = product("mxfp4_fp8", 64, 512, out="f32", schedule=SMALL_TILE | schedule)
    random = np.random.default_rng(4)
    codes, exponents = random.integers(0, 16, (64, 512)), random.integers(-3, 3, (64, 16))
    exponents[5, 8:12] = 2, 2 - span, 2, 1
    picked, sizes = np.arange(3, 512, 11), np.exp2(random.integers(-9, 9, (47, 1)))
    codes[5, picked] = np.arange(47) % 7 + 1
    a = {"a": place(np.eye(512)[picked], "e4m3"), "a_scale": place(np.float32(sizes))}
    b = {"b": place(pack_nibbles(codes)), "b_scale": place(np.uint8(exponents + 127))}
    want = sizes * (E2M1[codes] * np.exp2(exponents).repeat(32, 1))[:, picked].T
    np.testing.assert_array_equal(run(device.compile(spec), a, b, 47, 64), want)


@pytest.mark.parametrize("formats", ["mxfp4", "mxfp4_fp8"])
@pytest.mark.parametrize("k", [576, 608])
def test_rows_of_scales_that_are_no_whole_words(device, formats, k):
    """Inner stages of a compact table take a shorter way than its edges, and than any stage of a padded one."""
    spec = product(formats, 136, k, out="f32", layout="offsets", groups=2, schedule=SMALL_TILE | {"tile_k": 128})
    kernel, random = device.compile(spec), np.random.default_rng(5)
    (a, x), (b, w) = draw(random, "a", spec["a"], 7, k), draw(random, "b", spec["b"], 2, 136, k)
    a["offsets"] = place(np.int32([0, 3, 7]))
    out = run(kernel, a, b, 7, 136)
    assert relative_error(out, np.vstack([x[:3] @ w[0].T, x[3:] @ w[1].T])) < PRODUCT_ERROR
    padded = place(np.pad(b["b_scale"], [(0, 0), (0, 0), (0, 2)], constant_values=255))
    assert_same_bits(run(kernel, a, b | {"b_scale": padded[..., :-2]}, 7, 136), out)


@pytest.mark.parametrize("formats", ["mxfp4", "mxfp4_fp8"])
@pytest.mark.parametrize("warpgroups", [2, 3])
def test_an_extreme_stage_in_one_of_several_tiles(device, formats, warpgroups):
    schedule = {"swap_ab": True, "tile_m": 64 * warpgroups, "tile_n": 64, "tile_k": 128, "warpgroups": warpgroups}
    spec, random = product(formats, 1160, 384, out="f32", schedule=schedule), np.random.default_rng(6)
    (a, x), (b, w) = draw(random, "a", spec["a"], 70, 384), draw(random, "b", spec["b"], 1160, 384)
    b["b_scale"][130, 5] += 30
    w[130, 160:192] *= 2.0**30
    sizes = np.linalg.norm(w, axis=1)
    assert relative_error(run(device.compile(spec), a, b, 70, 1160) / sizes, x @ w.T / sizes) < PRODUCT_ERROR


@pytest.mark.parametrize("layout", ["dense", "offsets"])
@pytest.mark.parametrize(
    ("k", "keys"),
    [
        (512, {"schedule": SHARED_SCALES}),
        (576, {"schedule": SHARED_SCALES | {"tile_n": 160}, "epilogue": {"gate": {}}}),
        (512, {"schedule": SHARED_SCALES | {"tile_m": 128, "warpgroups": 2, "tile_k": 256, "split_k": 2}}),
        (416, {"schedule": SHARED_SCALES | {"tile_n": 80}, "a": FP8_ROWS | {"block": [1, 128]}}),
    ],
)
def test_producers_that_share_each_stage_of_scales(device, layout, k, keys):
    """Either producer alone may meet an extreme scale, or both a table with other strides."""
    spec, random = product("mxfp4_fp8", 400, k, out="f32", layout=layout) | keys, np.random.default_rng(9)
    groups = () if layout == "dense" else (1,)
    (a, x), (b, w) = draw(random, "a", spec["a"], 170, k), draw(random, "b", spec["b"], *groups, 400, k)
    if groups:
        a["offsets"] = place(np.int32([0, 170]))
    for row in 3, 380:
        b["b_scale"][..., row, 5] -= 30
        w[..., row, 160:192] *= 2.0**-30
    want = x @ w.reshape(400, k).T
    want = activate({}, want) if "epilogue" in keys else want
    strided = b | {"b_scale": place(np.array(b["b_scale"].T, order="C")).T}
    for weights in b, strided:
        out = run(device.compile(spec), a, weights, *want.shape, sm_limit=2)
        assert (np.linalg.norm(out - want, axis=0) < PRODUCT_ERROR * np.linalg.norm(want, axis=0)).all()


def test_every_pair_of_scale_bytes_in_one_sum(device):
    """The consumers work an extreme stage's bytes out from its tables, which wrap around."""
    spec = product("mxfp4_fp8", 256, 128, out="f32", schedule=SHARED_SCALES | {"tile_n": 72})
    scales = np.uint8(np.c_[:256, 255:-1:-1, np.arange(256) * 37 % 256, np.zeros(256)]).clip(max=254)
    b = {"b": place(pack_nibbles(np.full((256, 128), 2))), "b_scale": place(scales)}
    a = {"a": place(np.eye(128)[::32], "e4m3"), "a_scale": place(np.ones((4, 1), np.float32))}
    np.testing.assert_array_equal(run(device.compile(spec), a, b, 4, 256), np.exp2(scales.T - 127.0))


@pytest.mark.parametrize(("burst", "stages"), [(2, 5), (3, 3)])
def test_weights_in_bursts_that_do_not_divide_a_tile(device, burst, stages):
    schedule = SMALL_TILE | OWN_PRODUCERS | {"tile_k": 128, "stages": stages, "burst": burst}
    spec, random = product("mxfp4_fp8", 200, 864, out="f32", schedule=schedule), np.random.default_rng(10)
    (a, x), (b, w) = draw(random, "a", spec["a"], 21, 864), draw(random, "b", spec["b"], 200, 864)
    assert relative_error(run(device.compile(spec), a, b, 21, 200, sm_limit=2), x @ w.T) < PRODUCT_ERROR
