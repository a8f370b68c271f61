"""Operands of every format that SM120 multiplies, and a check tight enough to see a single wrong scale."""

import copy
import itertools

import ml_dtypes
import numpy as np

from tests.kernels.arrays import DTYPES, assert_rounded, assert_unwritten, bits, place
from tests.kernels.gemm_oracle import Product, operand, store_scales
from tests.kernels.quantized import ceil_div, element_bits

ELEMENTS = ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")
# Of the sum of the products' magnitudes. The instruction keeps 25 bits of each, and cuts its total to f32.
SUM_ERROR = 2.0**-18


def microscaled(a, b, **keys):
    return {"a": operand(32, type=a, **keys), "b": operand(32, type=b, **keys)}


def nvfp4(**keys):
    return {side: operand(16, "ue4m3", type="e2m1", **keys) for side in "ab"}


PAIRS = {f"{a}-{b}": microscaled(a, b) for a, b in itertools.product(ELEMENTS, ELEMENTS)} | {"nvfp4": nvfp4()}


def store_codes(codes, description):
    """FP4 and FP6 as a stream of bits, lowest first, with rows padded to the 16 bytes that TMA needs."""
    width = element_bits(description)
    if width == 8:
        return place(codes)
    stream = np.unpackbits(bits(codes)[..., None], axis=-1, count=width, bitorder="little")
    packed = np.packbits(stream.reshape(*codes.shape[:-1], codes.shape[-1] * width), axis=-1, bitorder="little")
    return place(packed, pad=-packed.shape[-1] % 16)


class BlockScaledProduct(Product):
    """Every code occurs, and no two of the scale bytes in any 16 rows by 4 columns are the same."""

    def _draw(self, side, rows):
        super()._draw(side, rows)
        description, codes = self.spec[side], self.codes[side]
        if (width := element_bits(description)) < 8:
            bits(codes)[...] = self._random.integers(0, 2**width, codes.shape)
        if description["scale"] == "f32":
            return
        *outer, count, columns = self.scales[side].shape
        fours = self._random.permuted(np.tile(np.arange(4), (*outer, count, ceil_div(columns, 4), 1)), axis=-1)
        # The 17th row starts elsewhere in the cycle, so that no two warps or instructions have the same scales.
        row = np.arange(count)[:, None]
        steps = 4 * ((5 * row + row // 16) % 16) + fours.reshape(*outer, count, 4 * fours.shape[-2])[..., :columns]
        if description["scale"] == "ue8m0":
            self.scales[side] = (steps + 95).astype(np.uint8)
        else:
            self.scales[side] = (steps + 24).astype(np.uint8).view(ml_dtypes.float8_e4m3fn)

    def inputs(self, **scale_layout):
        tensors = dict(self.extra)
        for side in "ab":
            scales = self.scales[side]
            tensors[side] = store_codes(self.codes[side], self.spec[side])
            tensors[f"{side}_scale"] = store_scales(
                scales if scales.dtype == DTYPES["f32"] else bits(scales), self.spec[side], **scale_layout
            )
        return tensors

    def magnitudes(self):
        """What `exact` would be if no product were negative."""
        positive = copy.copy(self)
        positive.codes = {side: np.abs(codes) for side, codes in self.codes.items()}
        return positive.exact()

    def assert_close(self, out, want=None, error=None):
        assert_unwritten(out[self.groups < 0])
        want, error = self.exact() if want is None else want, SUM_ERROR * self.magnitudes() if error is None else error
        assert_rounded(out[self.groups >= 0], want, error)


def check_every_pair_of_scale_bytes(kernel, spec):
    """For 256 rows by 256 columns with one ue8m0 scale each."""
    product = BlockScaledProduct(spec, 256)
    for side in "ab":
        product.codes[side][...], product.scales[side][...] = 1.5, np.arange(256)[:, None]
    out, want = product.blank(), product.exact()
    kernel(**product.inputs(), out=out)
    finite = ~(want > np.finfo(np.float32).max)
    np.testing.assert_allclose(out[finite], want[finite], rtol=0, atol=2.0**-149)
