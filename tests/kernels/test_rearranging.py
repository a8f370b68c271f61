"""Transposes, strided slices, loops, sines and static scatters, against NumPy."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_rounded, assert_same_bits, assert_unwritten, blank, normal, place

SOURCE = "tests/kernels/rearranging.mlir"
UNIT = 2.0**-23


def each_variant(kernel, inputs, **outputs):
    """Yields fresh outputs that are like the given arrays."""
    for variant in kernel.variants:
        written = {name: blank(like.shape, like.dtype) for name, like in outputs.items()}
        kernel(**inputs, **written, variant=variant)
        yield list(written.values())


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "order"),
    [
        ("swap_inner", (5, 12, 40), "bf16", (0, 2, 1)),
        ("heads_first", (37, 3, 16), "f32", (1, 0, 2)),
        ("swap_dynamic", (16, 24), "f32", (1, 0)),
        ("swap_dynamic", (7, 19), "f32", (1, 0)),
    ],
)
def test_transpose(device, name, shape, dtype, order):
    x = normal(0, shape, dtype)
    for (out,) in each_variant(device.compile_mlir(SOURCE, name), {"x": x}, out=x.transpose(order)):
        assert_same_bits(out, x.transpose(order))


def test_strided_slices(device):
    x = normal(0, (5, 9, 100), "bf16")
    for odd, thirds in each_variant(device.compile_mlir(SOURCE, "strides"), {"x": x}, odd=x[..., 1::2], thirds=x[1::3]):
        assert_same_bits(odd, x[..., 1::2])
        assert_same_bits(thirds, x[1::3])


def test_sine_and_cosine_of_any_angle(device):
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 4096, np.uint32).view(np.float32)
    near_zeros = (random.integers(1, 2**22, 1024) * (np.pi / 2)).astype(np.float32)
    # The first is the f32 that lies closest to a multiple of pi/2.
    special = [16367173 * 2.0**72, 0, -0.0, 1e-45, np.pi / 4, 0.7853981, np.inf, -np.inf, np.nan, 3.4028235e38]
    # The two reductions meet at 2^20.
    special += [2**20 - 1 / 16, 2**20]
    others = np.array([*random.uniform(-8, 8, 1012), *special], np.float32)
    x = place(np.hstack([any_bits, near_zeros, others]).reshape(-1, 64))
    sin, cos = next(each_variant(device.compile_mlir(SOURCE, "sine_and_cosine"), {"x": x}, sin=x, cos=x))
    with np.errstate(invalid="ignore"):
        for got, want in ((sin, np.sin(x.astype(np.float64))), (cos, np.cos(x.astype(np.float64)))):
            assert_rounded(got, want, 4 * UNIT * np.abs(want))
    assert_same_bits(sin[x == 0], x[x == 0])


def test_a_division_by_one_number_a_row_is_exact(device):
    random = np.random.default_rng(0)
    exponents = random.choice([0] * 8 + [-140, -120, -62, -58, 58, 62, 120], (2, 300))
    x = place(random.standard_normal((300, 256)) * 2.0 ** exponents[0, :, None], "f32")
    by = place(random.uniform(-0.3, 2, 300) * 2.0 ** exponents[1], "f32")
    x[:, 5], x[:, 70], x[::3, 9], x[::7, 200], by[:4] = 0, -0.0, np.inf, np.nan, (0, np.inf, np.nan, 2 - 2.0**-23)
    with np.errstate(all="ignore"):
        want = x / by[:, None]
    out = next(each_variant(device.compile_mlir(SOURCE, "divide_rows"), {"x": x, "by": by}, out=x))[0]
    np.testing.assert_array_equal(np.isnan(out), np.isnan(want))
    assert_same_bits(out[~np.isnan(want)], want[~np.isnan(want)])


def test_a_scatter_of_static_rows(device):
    x, places = normal(0, (6, 700), "f32"), place([[8], [-1], [3], [9], [1], [2]], "i32")
    kernel = device.compile_mlir(SOURCE, "static_scatter")
    for (out,) in each_variant(kernel, {"x": x, "places": places}, out=blank((9, 700), "f32")):
        assert_same_bits(out[[8, 3, 1, 2]], x[[0, 2, 4, 5]])
        assert_unwritten(out[[0, 4, 5, 6, 7]])


def test_hadamard(device):
    x = place(np.random.default_rng(0).integers(-99, 99, (11, 128)), "f32")
    signs = np.array([[(-1) ** (i & j).bit_count() for i in range(128)] for j in range(128)])
    for (out,) in each_variant(device.compile_mlir("kernels_spec/examples/hadamard.mlir", "hadamard"), {"x": x}, out=x):
        np.testing.assert_array_equal(out, x @ signs)


def test_sinkhorn(device):
    logits = normal(0, (45, 4, 4), "f32")
    want = np.exp(logits.astype(np.float64))
    for axis in (2, 1) * 20:
        want /= want.sum(axis, keepdims=True)
    kernel = device.compile_mlir("kernels_spec/examples/sinkhorn.mlir", "sinkhorn")
    for (out,) in each_variant(kernel, {"logits": logits}, out=logits):
        # Each of the 40 steps adds a sum's 10 units and a division's 4.
        assert_rounded(out, want, 40 * 14 * UNIT * want)
