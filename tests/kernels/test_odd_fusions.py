"""Fusions of shapes that no op of ours has."""

import numpy as np
import pytest

from tests.kernels.arrays import DTYPES, assert_same_bits, blank, normal, place


@pytest.mark.parametrize("width", [5, 96, 3000])
def test_a_static_tensor_is_updated_once_in_place(device, width, tmp_path):
    tensor = f"tensor<4x{width}xf32>"
    (tmp_path / "k.mlir").write_text(f"""
        fuse.kernel @k(%x: {tensor}) -> (out: {tensor} {{may_alias = ["x"]}}) {{
          %out = arith.addf %x, %x : {tensor}
          fuse.return %out : {tensor}
        }}""")
    kernel, before = device.compile_mlir(tmp_path / "k.mlir", "k"), normal(0, (4, width), "f32")
    for variant in kernel.variants:
        x = place(before)
        kernel(x=x, out=x, variant=variant)
        assert_same_bits(x, 2 * before)


def test_summing_gathered_rows_of_4_bit_values(device, tmp_path):
    (tmp_path / "k.mlir").write_text("""
        fuse.kernel @k(%table: tensor<8x20xf4E2M1FN>, %ids: tensor<?xi32>) -> (sums: tensor<?xf32>) {
          %codes = fuse.gather %table[%ids] : tensor<8x20xf4E2M1FN>, tensor<?xi32> -> tensor<?x20xf4E2M1FN>
          %rows = fuse.convert %codes : tensor<?x20xf4E2M1FN> -> tensor<?x20xf32>
          %sums = fuse.reduce add %rows dim 1 : tensor<?x20xf32> -> tensor<?xf32>
          fuse.return %sums : tensor<?xf32>
        }""")
    kernel, random = device.compile_mlir(tmp_path / "k.mlir", "k"), np.random.default_rng(0)
    codes, ids = random.integers(0, 16, (8, 20), np.uint8), random.integers(0, 8, 37)
    table = place(codes[:, ::2] | codes[:, 1::2] << 4)
    for variant in kernel.variants:
        sums = blank((37,), "f32")
        kernel(table=table, ids=place(ids, "i32"), sums=sums, variant=variant)
        np.testing.assert_array_equal(sums, codes.view(DTYPES["e2m1"]).astype(np.float64).sum(axis=1)[ids])
