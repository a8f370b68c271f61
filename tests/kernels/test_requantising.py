"""MXFP4 weights that become e4m3 in the workspace, and the scales that leave a call to the fallback."""

import numpy as np
import pytest

from tests.kernels.arrays import place
from tests.kernels.format_oracle import E2M1, draw, pack_nibbles, relative_error
from tests.kernels.test_decoding import run
from tests.kernels.test_formats import PRODUCT_ERROR, assert_gates_and_accumulates_in_place, product

REQUANTISED = {"widen": True, "tile_m": 128, "tile_n": 64}
PER_128 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
FLAGS, FLAG_ALIGNMENT = 640, 256


def run_in_workspace(kernel, a, b, rows, n):
    """The product, and whether it fell back. The workspace starts out as garbage."""
    size = kernel.raw.workspace_bytes_for("cpu", M=rows)
    workspace = place(np.full(size, 0xA5, np.uint8))
    out = run(kernel, a, b, rows, n, workspace=workspace)
    return out, workspace[-workspace.ctypes.data % FLAG_ALIGNMENT :][:FLAGS].any()


def picking_product(device, codes, exponents, sizes):
    """Each token picks one code, so that the product is exact. Returns whether it fell back."""
    n, k = codes.shape
    picked = np.linspace(0, k - 1, len(sizes)).astype(int)
    a = {"a": place(np.eye(k)[picked], "e4m3"), "a_scale": place(np.float32(np.c_[sizes]))}
    b = {"b": place(pack_nibbles(codes)), "b_scale": place(np.uint8(exponents + 127))}
    kernel = device.compile(product("mxfp4_fp8", n, k, out="f32", schedule=REQUANTISED))
    out, fell_back = run_in_workspace(kernel, a, b, len(sizes), n)
    np.testing.assert_array_equal(out, np.c_[sizes] * (E2M1[codes] * np.exp2(exponents).repeat(32, 1))[:, picked].T)
    return fell_back


@pytest.mark.parametrize(
    ("n", "k", "keys"),
    [
        (200, 608, {}),
        (16, 8480, {"a": PER_128}),
        (5136, 64, {}),
        (136, 288, {"schedule": REQUANTISED | {"tile_n": 256, "multicast_b": True}}),
    ],
)
def test_tails_long_rows_and_more_rows_than_blocks(device, n, k, keys):
    spec, random = product("mxfp4_fp8", n, k, out="f32", schedule=REQUANTISED) | keys, np.random.default_rng(0)
    (a, x), (b, w) = draw(random, "a", spec["a"], 19, k), draw(random, "b", spec["b"], n, k)
    b["b_scale"] = place(np.array(b["b_scale"].T, order="C")).T
    out, fell_back = run_in_workspace(device.compile(spec), a, b, 19, n)
    assert relative_error(out, x @ w.T) < PRODUCT_ERROR
    assert not fell_back


@pytest.mark.parametrize(("span", "is_zero", "falls_back"), [(11, False, False), (12, False, True), (129, True, False)])
def test_scales_far_apart_in_a_row(device, span, is_zero, falls_back):
    codes, exponents = np.tile(np.arange(256) % 16, (72, 1)), np.random.default_rng(1).integers(-3, 3, (72, 8))
    exponents[70, [0, 7]] = 2, 2 - span
    if is_zero:
        codes[70, 224:] &= 8
    assert picking_product(device, codes, exponents, np.exp2(np.arange(256) % 7 - 3)) == falls_back


@pytest.mark.parametrize(("top", "falls_back"), [(6, False), (7, True), (107, True)])
def test_every_code_under_every_scale_byte_up_to(device, top, falls_back):
    exponents = np.c_[np.arange(-127, 113).clip(max=top)].repeat(2, 1)
    assert picking_product(device, np.tile(np.arange(64) % 16, (240, 1)), exponents, np.full(32, 2.0**4)) == falls_back


def test_a_huge_token_scale_under_tiny_weights(device):
    """The total would overflow before the row's scale is applied."""
    sizes = np.r_[np.ones(31), 2.0**122]
    assert picking_product(device, np.tile(np.arange(64) % 16, (240, 1)), np.full((240, 2), -40), sizes)


def test_a_nan_scale_spoils_only_its_column(device):
    spec, random = product("mxfp4_fp8", 200, 608, out="f32", schedule=REQUANTISED), np.random.default_rng(2)
    (a, x), (b, w) = draw(random, "a", spec["a"], 19, 608), draw(random, "b", spec["b"], 200, 608)
    b["b_scale"][0, 18] = 255
    out = run(device.compile(spec), a, b, 19, 200)
    assert np.isnan(out[:, 0]).all()
    assert relative_error(out[:, 1:], x @ w[1:].T) < PRODUCT_ERROR


@pytest.mark.parametrize("options", [{}, {"stream": 0}], ids=["workspace", "none"])
def test_an_epilogue_that_accumulates_runs_once(device, options):
    """A call that names its stream gets no workspace from the binding, as in C."""
    assert_gates_and_accumulates_in_place(device, "mxfp4_fp8", (19, 144, 160), REQUANTISED, seed=3, **options)


def test_only_large_calls_take_a_workspace_and_it_is_smaller_than_their_activations(device):
    n, k = 4096, 2048
    kernel = device.compile(product("mxfp4_fp8", n, k))
    sizes = {m: kernel.raw.workspace_bytes_for("cpu", M=m) for m in range(256, 9000, 256)}
    assert list(sizes.values()) == sorted(sizes.values())
    assert sizes[1024] == 0 < sizes[4096]
    assert all(size <= m * (k + 2 * n) for m, size in sizes.items())
