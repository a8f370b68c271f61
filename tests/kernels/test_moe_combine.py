import numpy as np
import pytest

from tests.kernels.arrays import assert_rounded, blank, normal, place
from tests.kernels.harness import case_id
from tests.kernels.moe_oracle import combine

CASES = [
    {"top_k": 8, "hidden": 2880, "dtype": "bf16"},
    {"top_k": 1, "hidden": 8, "dtype": "f16"},
    {"top_k": 11, "hidden": 203, "dtype": "f32", "out_dtype": "bf16"},
]
every_case = pytest.mark.parametrize("spec", CASES, ids=case_id)


def random_inputs(spec, tokens):
    """What a skipped slot would read is NaN."""
    shape = (tokens, spec["top_k"])
    y, weights = normal(0, (20, spec["hidden"]), spec["dtype"]), normal(1, shape, "f32")
    places = place(np.random.default_rng(2).choice([-1, 3, 4, 7, 11, 12, 18], shape), "i32")
    y[[0, -1]] = weights[places < 0] = np.nan
    return {"y": y, "places": places, "weights": weights}


@every_case
def test_every_variant(device, spec):
    kernel, inputs = device.compile({"op": "moe_combine", **spec}), random_inputs(spec, 9)
    for variant in kernel.variants:
        out = blank((9, spec["hidden"]), spec.get("out_dtype", spec["dtype"]))
        kernel(**inputs, out=out, variant=variant)
        assert_rounded(out, *combine(**inputs))


@every_case
@pytest.mark.parametrize("layout", [{}, {"shift": 1, "pad": 3}], ids=case_id)
def test_the_shared_expert_is_added_in_place(device, spec, layout):
    kernel, inputs = device.compile({"op": "moe_combine", **spec}), random_inputs(spec, 3)
    shared = normal(3, (3, spec["hidden"]), spec.get("out_dtype", spec["dtype"]))
    out = place(shared, **layout)
    kernel(**inputs, shared=out, out=out)
    assert_rounded(out, *combine(**inputs, shared=shared))
