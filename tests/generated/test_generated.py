"""A quick run of the generators. fuzz.py makes a long one."""

from random import Random

import numpy as np
import pytest

from tests.generated.fuzz import try_case
from tests.generated.programs import random_program
from tests.kernels.arrays import DTYPES, assert_same_bits, blank, normal, place


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_the_interpreter(seed, tmp_path):
    verdict, output = try_case(seed, tmp_path)
    assert verdict != "failed", output


@pytest.mark.parametrize("seed", range(10))
def test_strides_and_alignment_change_no_bit(device, seed, tmp_path):
    random = Random(seed)
    (tmp_path / "k.mlir").write_text(random_program(random, "k"))
    kernel = device.compile_mlir(tmp_path / "k.mlir", "k")
    rows = random.choice((1, 5, 19))
    compact, strided = {}, {}
    for argument in kernel.raw.arguments:
        if argument.role == "scalar":
            compact[argument.name] = strided[argument.name] = 1.25
            continue
        shape = tuple({"T": rows, "H": 3}.get(size, size) for size in argument.shape)
        dtype = argument.dtype if argument.dtype in DTYPES.keys() - {"e2m1", "e3m2", "e2m3"} else "u8"
        layout = {"pad": random.randint(0, 5), "shift": random.randint(0, 3)}
        if argument.role == "input":
            compact[argument.name] = place(np.abs(normal(seed, shape, "f32", 9)), dtype)
            strided[argument.name] = place(compact[argument.name], **layout)
        else:
            compact[argument.name], strided[argument.name] = blank(shape, dtype), blank(shape, dtype, **layout)
    kernel(**compact, variant=kernel.variants[-1])
    kernel(**strided, variant=kernel.variants[-1])
    for name in (argument.name for argument in kernel.raw.arguments if argument.role == "output"):
        assert_same_bits(strided[name], compact[name])
