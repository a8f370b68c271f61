"""Random operands of a product in each format, and their values in f64."""

import ml_dtypes
import numpy as np

from tests.kernels.quantized import swizzled_offsets

ELEMENTS = {"bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn, "e2m1": ml_dtypes.float4_e2m1fn}


def aligned(array):
    """A copy that a tensor map of any type can address."""
    room = np.empty(array.nbytes + 128, np.uint8)
    copy = room[-room.ctypes.data % 128 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Operand:
    """`block` elements share a scale: ue4m3 for 16, else ue8m0."""

    def __init__(self, seed, rows, k, element, block=None):
        random = np.random.default_rng(seed)
        codes = (2 * random.standard_normal((rows, k))).astype(ELEMENTS[element])
        self.values = codes.astype(np.float64)
        if element == "e2m1":
            codes = codes.view(np.uint8)[:, ::2] | codes.view(np.uint8)[:, 1::2] << 4
        self.codes = aligned(codes)
        if block == 16:
            self.scales = random.uniform(0.25, 4, (rows, k // block)).astype(ml_dtypes.float8_e4m3fn)
            self.values *= self.scales.astype(np.float64).repeat(block, 1)
        elif block:
            self.scales = random.integers(124, 130, (rows, k // block), np.uint8)
            self.values *= np.exp2(self.scales - 127.0).repeat(block, 1)

    def scale_blocks(self):
        """The scales in the 128x4 layout, as [rows / 128, columns / 4, 2, 256]."""
        rows, columns = self.scales.shape
        flat = np.empty(self.scales.size, self.scales.dtype)
        flat[swizzled_offsets(rows, columns)] = self.scales
        return aligned(flat.reshape(rows // 128, columns // 4, 2, 256))


def assert_product(out, a, b, precision=2.0**-20):
    """Each element is within `precision` of the sum of its products' sizes."""
    error = np.abs(out.astype(np.float64) - a.values @ b.values.T)
    assert (error <= precision * (np.abs(a.values) @ np.abs(b.values).T)).all()
