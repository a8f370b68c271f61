"""Sorting, scattering and chains of stages, in fusions that are not a mixture of experts."""

import numpy as np

from tests.kernels.arrays import assert_rounded, assert_same_bits, assert_unwritten, blank, normal, place


def test_a_chain_sums_the_rows_of_each_class(device):
    kernel = device.compile_mlir("kernels_spec/examples/class_sums.mlir", "class_sums")
    for rows in (0, 3, 70):
        x, classes = normal(0, (rows, 64), "f32"), place(np.random.default_rng(1).integers(-1, 9, (rows, 1)), "i32")
        sums, sizes = blank((10, 64), "f32"), blank((10,), "i32")
        kernel(x=x, classes=classes, sums=sums, sizes=sizes)
        members = (classes == np.arange(10)).T.astype(np.float64)
        np.testing.assert_array_equal(sizes, members.sum(1))
        assert_rounded(sums, members @ x, 1e-6 * members @ np.abs(x))


def test_rows_are_scattered_to_given_places(device):
    kernel = device.compile_mlir("kernels_spec/examples/repeat_rows.mlir", "repeat_rows")
    x, places = normal(0, (3, 72), "f32"), place([[8, 0], [-1, 9], [3, 4]], "i32")
    for variant in kernel.variants:
        out = blank((9, 72), "bf16")
        kernel(x=x, places=places, out=out, variant=variant)
        assert_same_bits(out[[8, 0, 3, 4]], x[[0, 0, 2, 2]].astype(out.dtype))
        assert_unwritten(out[[1, 2, 5, 6, 7]])
