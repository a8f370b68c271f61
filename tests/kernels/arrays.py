"""NumPy arrays laid out as a test wants them, and comparisons of them."""

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
}
GUARD_BYTES = 256
# Padding reads as NaN in every float type, and an unwritten output as a number too large to pass for a result.
PADDING_BYTE = 0xFF
UNWRITTEN_BYTE = 0x7B


def blank(shape, dtype, *, pad=0, shift=0, step=1, transposed=False):
    """An unwritten array with guard bytes around it.

    Each row ends in `pad` spare elements, the first element lies `shift` elements past an aligned address, and a row's
    elements are `step` apart. `transposed` lays the axes out in reverse.
    """
    dtype = np.dtype(DTYPES.get(dtype, dtype))
    *outer, width = shape[::-1] if transposed else shape
    padded = (*outer, width * step + pad)
    size = int(np.prod(padded)) * dtype.itemsize
    memory = np.full(size + shift * dtype.itemsize + 3 * GUARD_BYTES, PADDING_BYTE, np.uint8)
    start = -memory.ctypes.data % GUARD_BYTES + GUARD_BYTES + shift * dtype.itemsize
    view = memory[start : start + size].view(dtype).reshape(padded)[..., : width * step : step]
    bits(view)[...] = _unwritten_word(dtype)
    return view.T if transposed else view


def place(values, dtype=None, **layout):
    """A copy of `values` in an array from `blank`."""
    values = np.asarray(values)
    view = blank(values.shape, dtype or values.dtype, **layout)
    view[...] = values
    return view


def normal(seed, shape, dtype, spread=1.0):
    return place(np.random.default_rng(seed).standard_normal(shape, np.float32) * spread, dtype)


def to_numpy(tensor):
    """A copy of a torch tensor, also of a type that torch itself does not hand to NumPy."""
    import torch

    data = tensor.cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    return data.view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)


def bits(array):
    return array.view(f"u{array.itemsize}")


def _unwritten_word(dtype):
    return int.from_bytes(bytes([UNWRITTEN_BYTE] * dtype.itemsize), "little")


def assert_unwritten(array):
    np.testing.assert_array_equal(bits(array), _unwritten_word(array.dtype))


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(bits(got), bits(want))


def round_to(values, dtype):
    """Rounds to nearest even, and returns f64. Types of 8 bits or fewer saturate."""
    dtype = np.dtype(DTYPES.get(dtype, dtype))
    largest = float(ml_dtypes.finfo(dtype).max) if dtype.itemsize == 1 else np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        return np.clip(values, -largest, largest).astype(dtype).astype(np.float64)


def assert_rounded(got, exact, error):
    """`got` is one rounding, to its own type, of a number within `error` of `exact`."""
    value = got.astype(np.float64)
    with np.errstate(invalid="ignore"):
        good = (round_to(exact - error, got.dtype) <= value) & (value <= round_to(exact + error, got.dtype))
    good |= (value == exact) | (np.isnan(value) & np.isnan(exact))
    assert good.all(), (
        f"{(~good).sum()} wrong, from {np.argwhere(~good)[0]}: {value[~good][:4]}, not {exact[~good][:4]}"
    )
