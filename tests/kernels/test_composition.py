"""Ops of different schedules in one kernel. The bounds on errors are those of docs/fusions.md."""

import re

import numpy as np
import pytest
from warpsmith import load

from tests.cli.tool import ROOT, compile_to, warpsmith
from tests.kernels.arrays import assert_rounded, assert_same_bits, assert_unwritten, blank, normal, place

SOURCE = "tests/kernels/compositions.mlir"
NAMES = re.findall(r"^fuse\.kernel @(\w+)", (ROOT / SOURCE).read_text(), re.MULTILINE)
UNIT = 2.0**-23
# The variants that list several launches, as their schedule does whatever it is fused with.
SEVERAL_LAUNCHES = {
    "outer_product": {"many_rows": 2},
    "gather_around_sort": {"many_rows": 3, "any_strides": 3},
    "around_all_reduce": {"two_shot_multimem": 2, "two_shot_peer": 2, "two_shot_peer_any_strides": 2},
}
# These have a further variant, in which a long row is split across blocks.
SPLIT = ("dynamic_softmax", "nested_reductions", "mask_by_reduction", "long_row")
# Cases with thousands of short rows make these slow. The softmax is held against NumPy with other strides.
SLOW_WITH_STRIDES = ("dynamic_softmax", "nested_reductions", "mask_by_reduction")


@pytest.fixture(scope="module")
def bundle(pytestconfig, tmp_path_factory):
    if pytestconfig.option.device != "sim":
        pytest.skip("needs the compiler, which a GPU host may lack")
    return compile_to(tmp_path_factory.mktemp("compositions") / "k.wsb", ROOT / SOURCE, "--no-cubin")


def rows_of(table, ids):
    """In f64, and zero for an id out of range."""
    return (ids[:, None] == np.arange(len(table))) @ table.astype(np.float64)


def sum_error(terms):
    return (8 + np.sqrt(terms)) * UNIT


@pytest.mark.parametrize("name", NAMES)
def test_is_one_launch(bundle, name):
    several = {variant.name: variant.launches for variant in load(bundle)[name].variants if variant.launches != 1}
    if name in SPLIT:
        del several["long_rows"]
    assert several == SEVERAL_LAUNCHES.get(name, {})


def test_a_call_starts_the_fast_path_or_the_general_launch(bundle):
    kernel = load(bundle)["outer_product"]
    (fast,), (general,) = (kernel.plan(x=blank((n,), "f32"), out=blank((n, n), "f32")).launches for n in (16, 17))
    assert fast.entry_point != general.entry_point


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_interpreter(bundle, name):
    strides = ["--strides"] * (name not in SLOW_WITH_STRIDES)
    report = warpsmith("verify", bundle, "--kernel", name, "--device", "sim", "--strict", *strides).stdout
    assert re.search(r"^([1-9]\d*) of \1 cases agree", report, re.MULTILINE), report


def test_a_norm_of_gathered_rows(device):
    kernel = device.compile_mlir(SOURCE, "embedding_norm")
    table, ids = normal(0, (13, 200), "f32"), place([12, 0, -1, 5, 5, 13, 2**31 - 1, 7, 1, -(2**31), 3], "i32")
    rows = rows_of(table, ids)
    want = rows / np.sqrt(np.sum(rows**2, 1, keepdims=True) + 0.5)
    for variant in kernel.variants:
        out = blank(want.shape, "f32")
        kernel(ids=ids, table=table, out=out, variant=variant)
        assert_rounded(out, want, ((sum_error(200) + UNIT) / 2 + 4.5 * UNIT) * np.abs(want))


def test_a_gather_of_a_reshaped_joined_and_padded_table(device):
    kernel = device.compile_mlir(SOURCE, "gather_of_regrouped")
    a, b, ids = normal(0, (6, 20), "f32"), normal(1, (3, 12), "f32"), np.arange(40) * 7 % 19 - 2
    for variant in kernel.variants:
        out = blank((40, 12), "f32")
        kernel(ids=place(ids, "i32"), a=a, b=b, out=out, variant=variant)
        np.testing.assert_array_equal(out, rows_of(np.vstack([a.reshape(10, 12), b]), ids))


@pytest.mark.parametrize("layout", [{}, {"pad": 3, "shift": 1}], ids=["compact", "misaligned"])
def test_a_concat_of_uneven_parts(device, layout):
    kernel = device.compile_mlir(SOURCE, "uneven_concat")
    a, b, c = (place(normal(width, (9, width), "f16"), **layout) for width in (5, 64, 131))
    out = blank((9, 200), "f16", **layout)
    kernel(a=a, b=b, c=c, out=out)
    assert_same_bits(out, np.hstack([a, b, c]))


@pytest.mark.parametrize("layout", [{}, {"transposed": True, "pad": 3, "shift": 1}], ids=["compact", "transposed"])
@pytest.mark.parametrize("width", [1, 37, 2500, 8201])
def test_a_softmax_of_any_width_in_place(device, width, layout):
    kernel = device.compile_mlir(SOURCE, "dynamic_softmax")
    # Sixteenths, so that subtracting the peak is exact. All are negative, so that a peak of padding would show.
    before = np.random.default_rng(0).integers(-200, -40, (5, width)) / 16
    powers = np.exp2(before - before.max(1, keepdims=True))
    sums = powers.sum(1)
    want, error = powers / sums[:, None], sum_error(width) + 4.5 * UNIT
    # The first variant takes only long rows.
    for variant in kernel.variants[width < 8192 :]:
        x, total = place(before, "f32", **layout), blank((5,), "f32")
        kernel(x=x, out=x, total=total, variant=variant)
        assert_rounded(total, sums, error * sums)
        assert_rounded(x, want, (error + 4.5 * UNIT) * want)


def test_a_reduction_over_all_rows_is_broadcast_back(device):
    kernel, x = device.compile_mlir(SOURCE, "center_columns"), place(normal(0, (77, 40), "f32") - 9)
    for variant in kernel.variants:
        out = blank(x.shape, "f32")
        kernel(x=x, out=out, variant=variant)
        assert_same_bits(out, x - x.max(0))


def test_a_paged_cache_is_written_in_place(device):
    kernel = device.compile_mlir(SOURCE, "paged_write")
    x, before = normal(0, (7, 72), "f32"), normal(1, (20, 72), "bf16")
    pages, positions = place([3, 0, -1, 4, 5], "i32"), place([0, 3, 5, 9, 14, 15, 17], "i32")
    want = before.copy()
    # The tokens at 9 and 17 have pages outside the cache.
    want[[12, 15, 1, 18, 19]] = x[[0, 1, 2, 4, 5]]
    for variant in kernel.variants:
        cache = place(before)
        kernel(x=x, positions=positions, pages=pages, cache=cache, updated=cache, variant=variant)
        assert_same_bits(cache, want)


def test_rope_and_cache(device):
    kernel = device.compile_mlir("kernels_spec/examples/rope_and_cache.mlir", "rope_and_cache")
    assert {variant.launches for variant in kernel.raw.variants} == {1}
    k, positions, slots = normal(0, (5, 8, 128), "bf16"), np.array([4095, 0, 17, 17, 300]), np.array([6, 2, -1, 0, 7])
    theta = np.outer(np.arange(4096), 1e4 ** -(np.arange(64) / 64))
    angles = place(np.hstack([np.cos(theta), np.sin(theta)]), "f32")
    heads = k.astype(np.float64) / np.linalg.norm(k.astype(np.float64), axis=2, keepdims=True)
    pairs = heads[..., :64] + 1j * heads[..., 64:]
    turned = pairs * (angles[positions, None, :64] + 1j * angles[positions, None, 64:])
    want = np.concatenate([turned.real, turned.imag], 2)
    error = (sum_error(128) / 2 + 6 * UNIT) * np.tile(np.abs(pairs), 2)
    inputs = {"k": k, "positions": place(positions, "i32"), "angles": angles, "slots": place(slots[:, None], "i32")}
    for variant in kernel.variants:
        cache = blank((7, 8, 128), "bf16")
        kernel(**inputs, cache=cache, updated=cache, variant=variant)
        assert_rounded(cache[[6, 2, 0]], want[[0, 1, 3]], error[[0, 1, 3]])
        assert_unwritten(cache[[1, 3, 4, 5]])


@pytest.mark.parametrize("name", ["long_row", "dynamic_softmax"])
def test_long_rows_need_no_workspace(bundle, name):
    """A call that names its stream gets none from the binding, as in C."""
    kernel, x = load(bundle)[name], normal(0, (1, 70001), "f32")
    arguments = {"x": x, **({"label": place([[5]], "i32")} if name == "long_row" else {})}
    split = kernel.run(**arguments)
    assert kernel.plan(**arguments, **split).workspace_bytes > 0
    whole = kernel.run(**arguments, stream=0)
    np.testing.assert_allclose(whole["out"], split["out"], rtol=1e-4)
