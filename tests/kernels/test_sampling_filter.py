import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.harness import case_id
from tests.kernels.selection_oracle import assert_filtered

# top_k, top_p and min_p. Some cuts lie among the sorted few, and some far beyond them.
SETTINGS = [
    (50, 1, 0),
    (0, 0.9, 0),
    (2000, 0.95, 0),
    (20, 0.8, 0.05),
    (0, 0, 0),
    (-1, 0.99, 1e-4),
    (513, 1, 0),
    (0, 0.1, 0),
]


def parameters(settings):
    top_k, top_p, min_p = zip(*settings, strict=True)
    return {"top_k": place(top_k, "i32"), "top_p": place(top_p, "f32"), "min_p": place(min_p, "f32")}


@pytest.mark.parametrize(
    "spec",
    [{"vocabulary": 7}, {"vocabulary": 3001, "dtype": "bf16"}, {"vocabulary": 32000}, {"vocabulary": 66000}],
    ids=case_id,
)
def test_each_row_has_its_own_settings(device, spec):
    kernel, given = device.compile({"op": "sampling_filter", **spec}), parameters(SETTINGS)
    # A model's logits are bf16 values, so many tie.
    logits = place(normal(0, (len(SETTINGS), spec["vocabulary"]), "bf16", 2), spec.get("dtype", "f32"))
    logits[:, 1::5] = -np.inf
    out = place(logits)
    kernel(logits=out, **given, out=out)
    for row in zip(out, logits, *given.values(), strict=True):
        assert_filtered(*row)


def test_a_filter_that_is_left_out_keeps_all(device):
    kernel = device.compile({"op": "sampling_filter", "vocabulary": 3001, "dtype": "bf16"})
    logits, out = normal(0, (2, 3001), "bf16", 40), blank((2, 3001), "bf16", pad=3)
    kernel(logits=logits, out=out)
    assert_same_bits(out, logits)


def test_rows_with_few_finite_logits(device):
    kernel = device.compile({"op": "sampling_filter", "vocabulary": 7})
    logits = place(
        [[-np.inf] * 7, [np.nan, 1, -np.inf, 2, np.nan, -np.inf, -np.inf], [0, np.inf, 3, 0, 0, 0, 0]], "f32"
    )
    out = blank((3, 7), "f32")
    kernel(logits=logits, **parameters([(5, 0.9, 0.1)] * 3), out=out)
    assert [list(np.flatnonzero(row != -np.inf)) for row in out] == [[], [1, 3], [1]]
