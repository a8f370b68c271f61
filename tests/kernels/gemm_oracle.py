"""Operands for `scaled_gemm`, and what it must give, in NumPy's f64."""

import ml_dtypes
import numpy as np

from tests.kernels.arrays import DTYPES, assert_unwritten, bits, blank, place
from tests.kernels.quantized import ceil_div, swizzled_offsets

FP8 = {
    "a": {"type": "e4m3", "block": [1, 128], "scale": "f32"},
    "b": {"type": "e4m3", "block": [128, 128], "scale": "f32"},
}
TOLERANCE = {"f32": 1e-3, "f16": 1e-3, "bf16": 3e-3}


def operand(k, scale="ue8m0", rows=1, **keys):
    return {"type": "e4m3", "block": [rows, k], "scale": scale, **keys}


MX = {"a": operand(32), "b": operand(32)}


def gemm(n, k, recipe=FP8, **keys):
    return {"op": "scaled_gemm", "n": n, "k": k, **recipe, **keys}


def store_scales(scales, description, **layout):
    """f32 or byte scales [..., rows, columns], as the description says that they lie."""
    *outer, rows, columns = scales.shape
    storage = description.get("scale_layout", "strided")
    if storage == "strided":
        return place(scales, **layout)
    if storage == "packed_i32":
        whole = np.pad(scales, [(0, 0)] * (scales.ndim - 1) + [(0, -columns % 4)], constant_values=0xFF)
        return place(whole.view(np.int32), **layout)
    flat = np.full((*outer, ceil_div(rows, 128) * ceil_div(columns, 4) * 512), 0xFF, np.uint8)
    flat[..., swizzled_offsets(rows, columns)] = scales
    return place(flat.ravel())


def dequantize(codes, scales, block):
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    rows, k = codes.shape[-2:]
    spread = scales.astype(np.float64)[..., np.arange(rows)[:, None] // block[0], np.arange(k) // block[1]]
    return codes.astype(np.float64) * spread


def relative_error(got, want):
    return np.linalg.norm(got.astype(np.float64) - want) / max(np.linalg.norm(want), 1e-300)


class Product:
    """Random operands whose scales all differ. `rows` is M when dense, and otherwise each group's rows. The
    contiguous layout also takes an array of ids.

    Tests may change `codes` and `scales` before they run it. Rows outside the groups hold NaN.
    """

    def __init__(self, spec, rows, seed=0, capacity=None):
        self.spec, self.extra = spec, {}
        self._layout, self._random = spec.get("layout", "dense"), np.random.default_rng(seed)
        self.groups = self._group_rows(rows, capacity)
        weights = (spec["n"],) if self._layout == "dense" else (spec["groups"], spec["n"])
        self.codes, self.scales = {}, {}
        for side, shape in ("a", self.groups.shape), ("b", weights):
            self._draw(side, shape)
        bits(self.codes["a"])[self.groups < 0] = 0xFF
        bits(self.scales["a"])[self.groups < 0] = np.iinfo(bits(self.scales["a"]).dtype).max

    def _group_rows(self, counts, capacity):
        if self._layout == "dense":
            return np.zeros(counts, int)
        if self._layout == "masked":
            self.extra["counts"] = place(counts, "i32")
            inside = np.arange(capacity or max(counts)) < np.array(counts)[:, None]
            return np.where(inside, np.arange(len(counts))[:, None], -1)
        if self._layout == "offsets":
            self.extra["offsets"] = place(np.cumsum([1, *counts]), "i32")
            return np.concatenate([[-1], np.repeat(np.arange(len(counts)), counts), [-1, -1]])
        if isinstance(counts, np.ndarray):
            self.extra["group_ids"] = place(counts, "i32")
            return np.where((counts >= 0) & (counts < self.spec["groups"]), counts, -1)
        ids = [i for group, count in enumerate(counts) for i in [group] * count + [-1] * (-count % 128)]
        self.extra["group_ids"] = place(ids[:capacity], "i32")
        return np.array(ids[:capacity])

    def _draw(self, side, rows):
        description, k = self.spec[side], self.spec["k"]
        self.codes[side] = (4 * self._random.standard_normal((*rows, k), np.float32)).astype(
            DTYPES[description["type"]]
        )
        shape = (*rows[:-1], ceil_div(rows[-1], description["block"][0]), ceil_div(k, description["block"][1]))
        if description["scale"] == "f32":
            self.scales[side] = self._random.uniform(0.02, 0.2, shape).astype(np.float32)
        else:
            self.scales[side] = self._random.integers(121, 126, shape, np.uint8)

    def inputs(self, **scale_layout):
        scales = {f"{side}_scale": store_scales(self.scales[side], self.spec[side], **scale_layout) for side in "ab"}
        return {side: place(self.codes[side]) for side in "ab"} | scales | self.extra

    def blank(self, width=None, **layout):
        return blank((*self.groups.shape, width or self.spec["n"]), self.spec.get("out", "bf16"), **layout)

    @np.errstate(all="ignore")
    def exact(self):
        """The product of the rows that are in a group, in their order."""
        a, b = (dequantize(self.codes[side], self.scales[side], self.spec[side]["block"]) for side in "ab")
        a, groups, b = a[self.groups >= 0], self.groups[self.groups >= 0], b.reshape(-1, *b.shape[-2:])
        result = np.empty((len(a), self.spec["n"]))
        for group in np.unique(groups):
            result[groups == group] = a[groups == group] @ b[group].T
        return result

    def assert_close(self, out, want=None):
        """The whole is within the contract's bound, no row or column is far off, and nothing else is written."""
        assert_unwritten(out[self.groups < 0])
        got, want = out[self.groups >= 0].astype(np.float64), self.exact() if want is None else want
        tolerance = TOLERANCE[self.spec.get("out", "bf16")]
        assert relative_error(got, want) <= tolerance
        typical = np.sqrt(np.mean(want**2, axis=1, keepdims=True))
        assert (np.abs(got - want) <= 3 * tolerance * (np.abs(want) + typical)).all()

    def check(self, kernel, **options):
        out = self.blank()
        kernel(**self.inputs(), out=out, **options)
        self.assert_close(out)
        return out

    def check_every_variant(self, kernel):
        return [self.check(kernel, variant=variant) for variant in kernel.variants]
