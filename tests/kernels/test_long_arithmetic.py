"""Rows with so much arithmetic for each element that a thread takes only a few, against NumPy."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place


def chain_text(width, dtype, reduces):
    """Each trip shrinks the errors of those before."""
    stored, wide, row = f"tensor<?x{width}x{dtype}>", f"tensor<?x{width}xf32>", "tensor<?xf32>"
    peak = f"""%peak = fuse.reduce max %mean dim 1 : {wide} -> {row}
        %peaks = fuse.broadcast %peak dims [0] : {row} -> {wide}
        %shifted = arith.subf %mean, %peaks : {wide}"""
    return f"""
    fuse.kernel @k(%x: {stored}) -> (out: {wide}) {{
      %angles = fuse.convert %x : {stored} -> {wide}
      %number = arith.constant 0.25 : f32
      %quarter = fuse.broadcast %number dims [] : f32 -> {wide}
      %out = fuse.repeat 12 as %trip (%last = %quarter) : {wide} {{
        %sum = arith.addf %last, %angles : {wide}
        %sin = math.sin %sum : {wide}
        %cos = math.cos %last : {wide}
        %both = arith.addf %sin, %cos : {wide}
        %mean = arith.mulf %both, %quarter : {wide}
        {peak * reduces}
        fuse.yield {"%shifted" if reduces else "%mean"} : {wide}
      }}
      fuse.return %out : {wide}
    }}"""


@pytest.mark.parametrize(
    ("width", "dtype", "reduces"), [(1000, "bf16", False), (7, "f16", True), (2900, "bf16", True), (4096, "f16", True)]
)
def test_a_chain_of_sines(device, width, dtype, reduces):
    kernel = device.compile({"mlir": chain_text(width, dtype, reduces)})
    assert "any_strides" not in [variant.name for variant in kernel.raw.variants]
    x, want = place(normal(0, (3, width), dtype), pad=3, shift=1), 0.25
    for _ in range(12):
        want = (np.sin(want + x.astype(np.float64)) + np.cos(want)) / 4
        want -= want.max(1, keepdims=True) * reduces
    for variant in kernel.variants:
        kernel(x=x, out=(out := blank(x.shape, "f32")), variant=variant)
        np.testing.assert_allclose(out, want, rtol=0, atol=2e-6)


def test_a_huge_angle_does_not_change_its_neighbours(device):
    kernel = device.compile_mlir("tests/kernels/rearranging.mlir", "sine_and_cosine")
    calm = place(np.random.default_rng(0).uniform(-(2**20), 2**20, (40, 64)), "f32")
    is_huge = np.arange(64) % 3 == 0
    mixed, results = place(np.where(is_huge, 1e30, calm), "f32"), []
    for variant in kernel.variants:
        for x in calm, mixed:
            sin, cos = blank(x.shape, "f32"), blank(x.shape, "f32")
            kernel(x=x, sin=sin, cos=cos, variant=variant)
            results.append(np.stack([sin, cos])[..., ~is_huge])
            assert_same_bits(results[-1], results[0])
