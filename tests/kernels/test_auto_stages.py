"""Kernels that the compiler cuts, against NumPy. Small whole numbers keep every sum exact."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, place, round_to

SOURCE = "tests/kernels/uncut.mlir"


def whole(seed, shape, dtype):
    return place(np.random.default_rng(seed).integers(-2, 3, shape), dtype)


def call(kernel, **arguments):
    """Returns the names of the stages that ran."""
    plan = kernel.raw.plan(**arguments)
    kernel(**arguments, workspace=blank((plan.workspace_bytes,), "u8"))
    return [launch.stage for launch in plan.launches]


def test_each_product_is_computed_once(device):
    kernel = device.compile_mlir(SOURCE, "norm_mlp_norm")
    x, up, down = whole(0, (9, 64), "bf16"), whole(1, (320, 64), "bf16"), whole(2, (320, 320), "bf16")
    out = blank((9, 320), "f32")
    assert call(kernel, x=x, up=up, down=down, out=out) == ["operands", "product", "product2", "last"]
    x, up, down = (each.astype(np.float64) for each in (x, up, down))
    hidden = (x - x.max(1, keepdims=True)) @ up.T
    residual = round_to(np.abs(hidden), "bf16") @ down.T + hidden
    np.testing.assert_array_equal(out, residual - residual.min(1, keepdims=True))


def test_one_scale_for_all_tokens_in_place(device):
    kernel = device.compile_mlir(SOURCE, "one_scale_for_all")
    x, scale = whole(0, (70, 320), "f32"), blank((1,), "f32")
    x[41, 300] = -8
    want = x / 8
    assert call(kernel, x=x, out=x, scale=scale) == ["rows", "totals", "last"]
    np.testing.assert_array_equal(x, want)
    assert scale[0] == 8


@pytest.mark.parametrize("tokens", [0, 1, 64, 333])
def test_sums_over_tokens(device, tokens):
    kernel = device.compile_mlir(SOURCE, "column_sums")
    x, out = whole(0, (tokens, 320), "f32"), blank((320,), "f32")
    assert call(kernel, x=x, out=out) == ["chunks"] * (tokens > 0) + ["last"]
    assert_same_bits(out, x.sum(0))


def test_every_row_of_a_state_is_read_before_any_is_written(device):
    kernel = device.compile_mlir(SOURCE, "update_state")
    x, state, out = whole(0, (200, 64), "f32"), whole(1, (230, 64), "f32"), blank((200, 64), "f32")
    reads, writes = (place(np.random.default_rng(seed).permutation(230)[:200], "i32") for seed in (2, 3))
    old, want = state[reads], state.copy()
    want[writes] = old + x
    call(kernel, x=x, reads=reads, writes=writes[:, None], state=state, out=out, updated=state)
    assert_same_bits(out, old)
    assert_same_bits(state, want)


def test_a_product_may_overwrite_its_operand(device):
    kernel = device.compile_mlir(SOURCE, "product_in_place")
    x, w = whole(0, (9, 320), "bf16"), whole(1, (320, 320), "bf16")
    want = round_to(x.astype(np.float64) @ w.astype(np.float64).T, "bf16")
    call(kernel, x=x, w=w, out=x)
    np.testing.assert_array_equal(x.astype(np.float64), want)
