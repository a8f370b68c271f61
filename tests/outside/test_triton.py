"""Triton's kernels give right products on the simulator, so the simulator reads the ISA as Triton's authors do.

Triton compiles them here, for a GPU that need not be present.
"""

import re

import numpy as np
import pytest

from tests.outside.launcher import Card, KernelError
from tests.outside.products import Operand, aligned, assert_product

pytest.importorskip("triton")

from tests.outside.gluon_kernels import one_stage, tile_layouts
from tests.outside.triton_kernels import Compiled, Tiled, converted, plain, scaled

M, N, K = 256, 256, 1024
# Triton emits no tcgen05.fence at all.
FENCES = ("fence-before", "fence-after", "fence-after-operands")


@pytest.fixture(autouse=True)
def cache_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


def multiply(kernel, capability, operands, tile, instruction, waived=FENCES, blocks=1, **constants):
    out = np.full((M, N), np.nan, np.float32)
    compiled = Compiled(kernel, capability, [*operands, out, K // tile[2]], constants, num_ctas=blocks)
    assert re.search(instruction, compiled.ptx)
    with Card(capability, waived if capability in (100, 103) else ()) as card:
        compiled.run(card, (M // tile[0], N // tile[1]))
    return out


@pytest.mark.parametrize(
    ("capability", "element", "tile_m", "n_major", "instruction"),
    [
        (100, "bf16", 128, False, "kind::f16"),
        (100, "bf16", 64, True, "kind::f16"),
        (103, "e4m3", 128, True, "kind::f8f6f4"),
        (120, "bf16", 128, False, "mma.sync"),
        (120, "e4m3", 128, False, "f32.e4m3.e4m3"),
        (90, "bf16", 128, True, "wgmma"),
        (90, "e4m3", 128, False, "k32.f32.e4m3.e4m3"),
    ],
)
def test_products_without_scales(capability, element, tile_m, n_major, instruction):
    a, b = Operand(0, M, K, element), Operand(1, N, K, element)
    right = Tiled(aligned(b.codes.T), (64, 128)) if n_major else Tiled(b.codes, (128, 64))
    operands = Tiled(a.codes, (tile_m, 64)), right
    out = multiply(plain, capability, operands, (tile_m, 128, 64), instruction, n_major=n_major)
    # Hopper's FP8 wgmma keeps 13 bits of each step's sum.
    assert_product(out, a, b, 2.0**-10 if (capability, element) == (90, "e4m3") else 2.0**-20)


@pytest.mark.parametrize("tile_m", [64, 128])
def test_a_in_tensor_memory(tile_m):
    a, b = Operand(0, M, K, "e4m3"), Operand(1, N, K, "bf16")
    operands = Tiled(a.codes, (tile_m, 64)), Tiled(b.codes, (128, 64))
    assert_product(multiply(converted, 100, operands, (tile_m, 128, 64), "kind::f16"), a, b)


@pytest.mark.parametrize(
    ("blocks", "tile", "load_shape"),
    [
        (2, (256, 128, 64), "32x32b"),
        (2, (128, 128, 32), "16x256b"),
        (1, (128, 128, 16), "16x128b"),
        (1, (64, 128, 64), "16x64b"),
    ],
)
def test_pairs_swizzles_and_shapes_of_loads(blocks, tile, load_shape):
    a, b = Operand(0, M, K, "bf16"), Operand(1, N, K, "bf16")
    left, right, accumulator = tile_layouts(tile, blocks)
    operands = Tiled(a.codes, tile[::2], left), Tiled(b.codes, tile[1:], right)
    # It uses the loaded registers before the wait, and reuses the word that held the address of tensor memory.
    waived = (*FENCES, "wait-before-use", "fence-after-loads")
    constants = {"accumulator": accumulator, "load_shape": load_shape}
    instruction = f"(?s)mma.cta_group::{blocks}.*ld.sync.aligned.{load_shape}"
    assert_product(multiply(one_stage, 100, operands, tile, instruction, waived, blocks, **constants), a, b)


def multiply_scaled(capability, a_type, b_type, block, tile, instruction, waived=FENCES):
    a, b = Operand(0, M, K, a_type, block), Operand(1, N, K, b_type, block)
    operands = []
    for operand, rows in (a, tile[0]), (b, tile[1]):
        operands.append(Tiled(operand.codes, (rows, tile[2] * operand.codes.shape[1] // K)))
        operands.append(Tiled(operand.scale_blocks(), (rows // 128, tile[2] // block // 4, 2, 256)))
    assert_product(
        multiply(scaled, capability, operands, tile, instruction, waived, a_type=a_type, b_type=b_type), a, b
    )


@pytest.mark.parametrize(
    ("capability", "a_type", "b_type", "block", "tile", "instruction"),
    [
        (100, "e4m3", "e4m3", 32, (128, 128, 128), "kind::mxf8f6f4"),
        (100, "e4m3", "e2m1", 32, (128, 128, 128), "kind::mxf8f6f4"),
        (100, "e2m1", "e2m1", 32, (128, 256, 256), "kind::mxf4.block"),
        (100, "e2m1", "e2m1", 16, (128, 128, 256), "kind::mxf4nvf4"),
        (120, "e4m3", "e4m3", 32, (128, 128, 128), "kind::mxf8f6f4"),
        (120, "e2m1", "e2m1", 32, (128, 128, 128), "scale_vec::2X"),
        (120, "e2m1", "e2m1", 16, (128, 128, 128), "scale_vec::4X"),
    ],
)
def test_block_scaled_products(capability, a_type, b_type, block, tile, instruction):
    multiply_scaled(capability, a_type, b_type, block, tile, instruction)


@pytest.mark.parametrize("rule", FENCES)
def test_each_waived_rule_is_one_that_triton_breaks(rule):
    with pytest.raises(KernelError, match=rf"\[{rule}\]"):
        multiply_scaled(100, "e4m3", "e4m3", 32, (128, 128, 128), "tcgen05.cp", set(FENCES) - {rule})
