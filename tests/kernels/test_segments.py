"""The segments schedule on a fusion that is not a merge."""

import itertools

import numpy as np

from tests.kernels.arrays import assert_rounded, blank, normal, place

SUM_OF_PICKED_ROWS = """
fuse.kernel @picked(%ids: tensor<?x?xi32> {dims = ["T", "N"]}, %table: tensor<?x1024xf32> {dims = ["V"]})
    -> (out: tensor<?x1024xf32>) {
  %rows = fuse.gather %table[%ids] : tensor<?x1024xf32>, tensor<?x?xi32> -> tensor<?x?x1024xf32>
  %out = fuse.reduce add %rows dim 1 : tensor<?x?x1024xf32> -> tensor<?x1024xf32>
  fuse.return %out : tensor<?x1024xf32>
}
"""


def test_weighted_sum_of_gathered_rows(device):
    kernel = device.compile_mlir("kernels_spec/examples/weighted_rows.mlir", "weighted_rows")
    indptr = place(np.cumsum([0, 1, 0, 2, 7, 45, 3]), "i32")
    table, weights = normal(0, (20, 1280), "bf16"), normal(1, (indptr[-1],), "f32")
    ids = place(np.random.default_rng(2).integers(-2, 22, indptr[-1]), "i32")
    inside = (ids >= 0) & (ids < len(table))
    terms = (weights * inside)[:, None] * table[ids % len(table)].astype(np.float64)
    for variant in kernel.variants:
        out = blank((len(indptr) - 1, 1280), "bf16")
        kernel(ids=ids, weights=weights, table=table, indptr=indptr, out=out, variant=variant)
        for row, (start, end) in zip(out, itertools.pairwise(indptr), strict=True):
            assert_rounded(row, terms[start:end].sum(0), 1e-6 * np.abs(terms[start:end]).sum(0))


def test_gathered_rows_of_equal_number(device):
    """The host then knows their number, and takes a fast path for it."""
    kernel = device.compile({"mlir": SUM_OF_PICKED_ROWS})
    table = normal(0, (20, 1024), "f32")
    for count in (1, 2, 3, 7, 9, 40):
        ids = place(np.random.default_rng(count).integers(-2, 22, (2, count)), "i32")
        terms = ((ids >= 0) & (ids < len(table)))[..., None] * table[ids % len(table)].astype(np.float64)
        for variant in kernel.variants:
            out = blank((2, 1024), "f32")
            kernel(ids=ids, table=table, out=out, variant=variant)
            assert_rounded(out, terms.sum(1), 1e-6 * np.abs(terms).sum(1))
