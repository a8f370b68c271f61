import numpy as np
import pytest

from tests.kernels.arrays import blank, normal, place
from tests.kernels.harness import case_id
from tests.kernels.selection_oracle import top_k


@pytest.mark.parametrize("spec", [{}, {"width": 40960, "dtype": "bf16", "sorted": True}], ids=case_id)
def test_scores_past_a_length_do_not_count(device, spec):
    kernel = device.compile({"op": "indexer_topk", "top_k": 2048, **spec})
    scores, lengths = normal(0, (4, 40960), spec.get("dtype", "f32")), place([40960, 20001, 100, 0], "i32")
    scores[np.arange(40960) >= lengths[:, None]] = np.inf
    counts, indices = place([2048, 7, 2048, 2048], "i32"), blank((4, 2048), "i32")
    kernel(scores=scores, lengths=lengths, counts=counts, indices=indices)
    for got, row, length, count in zip(indices, scores, lengths, counts, strict=True):
        np.testing.assert_array_equal(got, top_k(row, 2048, length=length, count=count, by_index=not spec)[1])


@pytest.mark.parametrize(("rows", "width", "is_split"), [(2, 40000, True), (2, 30000, False), (33, 40000, False)])
def test_only_a_few_wide_rows_are_split(device, rows, width, is_split):
    kernel = device.compile({"op": "indexer_topk", "top_k": 2048})
    plan = kernel.raw.plan(scores=blank((rows, width), "f32"), indices=blank((rows, 2048), "i32"))
    assert (plan.variant.name == "long_rows") == is_split


def test_positions_count_from_the_start_of_a_row(device):
    kernel = device.compile({"op": "indexer_topk", "top_k": 512, "starts": True})
    for width in (3000, 35001):
        scores, indices = normal(0, (4, width), "f32"), blank((4, 512), "i32")
        starts, ends = place([0, 1001, width - 5, 70], "i32"), place([width, width - 3, width, 60], "i32")
        kernel(scores=scores, lengths=ends, starts=starts, indices=indices)
        for got, row, start, end in zip(indices, scores, starts, ends, strict=True):
            np.testing.assert_array_equal(got, top_k(row[start:end], 512, by_index=True)[1])
