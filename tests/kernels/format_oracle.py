"""Operands in each checkpoint format, with the values that they stand for."""

import numpy as np

from tests.kernels.arrays import DTYPES, place

BF16, F16 = {"type": "bf16"}, {"type": "f16"}
MXFP4 = {"type": "e2m1", "block": [1, 32], "scale": "ue8m0"}
NVFP4 = {"type": "e2m1", "block": [1, 16], "scale": "ue4m3"}
INT4 = {"type": "u4", "block": [1, 32], "scale": "bf16"}
AWQ = {"type": "u4", "block": [1, 128], "scale": "f16", "zero_point": True}
FP8_BLOCKS = {"type": "e4m3", "block": [128, 128], "scale": "f32"}
FP8_ROWS = {"type": "e4m3", "block": [1, 65536], "scale": "f32"}
FP8_TENSOR = {"type": "e4m3", "block": [65536, 65536], "scale": "f32"}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def pack_nibbles(codes):
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).astype(np.uint8)


def draw(random, name, form, *shape):
    """The arguments, whose rows are padded with NaN, and the values in f64."""
    if "block" not in form:
        stored = place(random.standard_normal(shape), form["type"], pad=8)
        return {name: stored}, stored.astype(np.float64)
    *groups, n, k = shape
    row, column = np.arange(n)[:, None] // form["block"][0], np.arange(k) // form["block"][1]
    grid = (*groups, row.max() + 1, column.max() + 1)
    if form["scale"] == "ue8m0":
        stored = random.integers(124, 129, grid, np.uint8)
        scales = np.exp2(stored - 127.0)
    else:
        size = 1 / 8 if form["type"] == "u4" else 1
        stored = (size * random.uniform(0.25, 2, grid)).astype(DTYPES[form["scale"].removeprefix("u")])
        scales = stored.astype(np.float64)
    arguments = {f"{name}_scale": place(stored.view(np.uint8) if stored.itemsize == 1 else stored)}
    if form["type"] in ("e4m3", "e5m2"):
        arguments[name] = place(random.standard_normal(shape), form["type"], pad=16)
        return arguments, arguments[name].astype(np.float64) * scales[..., row, column]
    codes, zeros = random.integers(0, 16, shape), np.full(grid, 8, np.uint8)
    if form.get("zero_point"):
        zeros = arguments[f"{name}_zero"] = place(random.integers(0, 16, grid, np.uint8))
    arguments[name] = place(pack_nibbles(codes), pad=16)
    values = E2M1[codes] if form["type"] == "e2m1" else codes - zeros[..., row, column]
    return arguments, values * scales[..., row, column]


def relative_error(got, want):
    return np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want)
