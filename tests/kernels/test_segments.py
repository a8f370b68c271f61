"""The segments schedule on a fusion that is not a merge."""

import itertools

import numpy as np

from tests.kernels.arrays import assert_rounded, blank, normal, place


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
