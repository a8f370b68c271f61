"""Block-scaled operands in NumPy: how they are stored, and what quantising must give.

`operand` is the spec's object: {"type", "block", "scale", "scale_layout"}.
"""

import ml_dtypes
import numpy as np

from tests.kernels.arrays import DTYPES, blank, round_to


def ceil_div(a, b):
    return -(-a // b)


def element_bits(operand):
    return ml_dtypes.finfo(DTYPES[operand["type"]]).bits


def unpack_elements(stored, operand):
    """Stored rows as f64. FP4 and FP6 are a stream of bits, lowest first."""
    width = element_bits(operand)
    stream = np.unpackbits(np.ascontiguousarray(stored).view(np.uint8), axis=-1, bitorder="little")
    codes = np.packbits(stream.reshape(*stored.shape[:-1], -1, width), axis=-1, bitorder="little")[..., 0]
    return codes.view(DTYPES[operand["type"]]).astype(np.float64)


def swizzled_offsets(rows, columns):
    r, c = np.ogrid[:rows, :columns]
    return 512 * (r // 128 * ceil_div(columns, 4) + c // 4) + 16 * (r % 32) + 4 * (r % 128 // 32) + c % 4


def unpack_scales(stored, operand, rows, columns):
    """Stored scales as f64 [rows, columns]."""
    layout = operand.get("scale_layout")
    if layout == "packed_i32":
        stored = np.ascontiguousarray(stored).view(np.uint8)[:, :columns]
    elif layout == "swizzled_128x4":
        stored = stored[swizzled_offsets(rows, columns)]
    dtype = {"f32": np.float32, "ue8m0": ml_dtypes.float8_e8m0fnu, "ue4m3": ml_dtypes.float8_e4m3fn}[operand["scale"]]
    return stored.view(dtype).astype(np.float64)


def blank_quantized(operand, rows, width, scale_layout=None, **layout):
    """The outputs `q` and `q_scale`."""
    columns = ceil_div(width, operand["block"][1])
    shape, dtype = {
        "strided": ((rows, columns), "f32" if operand["scale"] == "f32" else "u8"),
        "packed_i32": ((rows, ceil_div(columns, 4)), "i32"),
        "swizzled_128x4": ((ceil_div(rows, 128) * ceil_div(columns, 4) * 512,), "u8"),
    }[operand.get("scale_layout", "strided")]
    bits = element_bits(operand)
    return {
        "q": blank((rows, width * bits // 8), operand["type"] if bits == 8 else "u8", **layout),
        "q_scale": blank(shape, dtype, **layout if scale_layout is None else scale_layout),
    }


@np.errstate(all="ignore")
def block_scales(x, operand):
    peaks = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[1], operand["block"][1]), axis=1)
    ratio = peaks / float(ml_dtypes.finfo(DTYPES[operand["type"]]).max)
    scales = {
        "f32": np.maximum(ratio, 2.0**-126),
        "ue8m0": np.maximum(2 ** np.ceil(np.log2(ratio)), 2.0**-127),
        "ue4m3": np.maximum(round_to(ratio, "e4m3"), 2.0**-9),
    }[operand["scale"]]
    return np.where(np.isfinite(peaks), scales, np.nan)


@np.errstate(all="ignore")
def assert_quantized(operand, x, q, q_scale):
    want = block_scales(x.astype(np.float64), operand)
    scales = unpack_scales(q_scale, operand, *want.shape)
    np.testing.assert_allclose(np.where(np.isfinite(scales), scales, np.nan), want, rtol=2.0**-23)

    x, scales = x.astype(np.float32), np.repeat(scales, operand["block"][1], 1)[:, : x.shape[1]].astype(np.float32)
    got = unpack_elements(q, operand)
    divided, multiplied = (round_to(y, operand["type"]) for y in (x / scales, x * (1 / scales)))
    np.testing.assert_array_equal(got, np.where((got == multiplied) | ~np.isfinite(scales), got, divided))
