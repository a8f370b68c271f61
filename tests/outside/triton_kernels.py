"""Products in Triton, and their compilation for a named GPU on a host that has none."""

import ctypes
import dataclasses

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon

TYPES = {"bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float32": "fp32", "uint8": "u8"}


@triton.jit
def store_tile(out, total):
    rows = tl.program_id(0) * total.shape[0] + tl.arange(0, total.shape[0])
    columns = tl.program_id(1) * total.shape[1] + tl.arange(0, total.shape[1])
    tl.store(out + rows[:, None] * (tl.num_programs(1) * total.shape[1]) + columns, total)


@triton.jit
def plain(a, b, out, steps, n_major: tl.constexpr):
    tile_m: tl.constexpr = a.block_shape[0]
    tile_k: tl.constexpr = a.block_shape[1]
    tile_n: tl.constexpr = b.block_shape[1 if n_major else 0]
    row, column = tl.program_id(0) * tile_m, tl.program_id(1) * tile_n
    total = tl.zeros((tile_m, tile_n), tl.float32)
    for step in range(steps):
        right = b.load([step * tile_k, column]) if n_major else b.load([column, step * tile_k]).T
        total = tl.dot(a.load([row, step * tile_k]), right, total)
    store_tile(out, total)


@triton.jit
def converted(a, b, out, steps):
    """A passes through registers, from where SM100 stores it to tensor memory."""
    row, column = tl.program_id(0) * a.block_shape[0], tl.program_id(1) * b.block_shape[0]
    total = tl.zeros((a.block_shape[0], b.block_shape[0]), tl.float32)
    for step in range(steps):
        left = a.load([row, step * a.block_shape[1]]).to(tl.bfloat16)
        total = tl.dot(left, b.load([column, step * b.block_shape[1]]).T, total)
    store_tile(out, total)


@triton.jit
def load_scales(scales, tile, step):
    """From the 128x4 layout, in which a block of 512 bytes is the last two axes."""
    tiles: tl.constexpr = scales.block_shape[0]
    words: tl.constexpr = scales.block_shape[1]
    blocks = scales.load([tile * tiles, step * words, 0, 0]).reshape(tiles, words, 32, 4, 4)
    return blocks.trans(0, 3, 2, 1, 4).reshape(128 * tiles, 4 * words)


@triton.jit
def scaled(a, a_scale, b, b_scale, out, steps, a_type: tl.constexpr, b_type: tl.constexpr):
    row, column = tl.program_id(0), tl.program_id(1)
    total = tl.zeros((a.block_shape[0], b.block_shape[0]), tl.float32)
    for step in range(steps):
        left = a.load([row * a.block_shape[0], step * a.block_shape[1]])
        right = b.load([column * b.block_shape[0], step * b.block_shape[1]]).T
        total = tl.dot_scaled(
            left, load_scales(a_scale, row, step), a_type, right, load_scales(b_scale, column, step), b_type, total
        )
    store_tile(out, total)


@dataclasses.dataclass
class Tiled:
    """An argument that the kernel gets as a tensor descriptor."""

    array: np.ndarray
    box: tuple[int, ...]
    # Gluon's descriptors have their layout in shared memory in their type.
    layout: object = None


def _type_of(value):
    if isinstance(value, Tiled):
        layout = "" if value.layout is None else f",{value.layout!r}"
        return f"tensordesc<{TYPES[value.array.dtype.name]}{list(value.box)}{layout}>"
    return f"*{TYPES[value.dtype.name]}" if isinstance(value, np.ndarray) else "i32"


class Compiled:
    def __init__(self, function, capability, arguments, constants, **options):
        signature = dict(zip(function.arg_names, map(_type_of, arguments), strict=False))
        kind = gluon.GluonASTSource if function.is_gluon() else triton.compiler.ASTSource
        source = kind(function, signature | dict.fromkeys(constants, "constexpr"), constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        self.ptx, self._facts, self._arguments = compiled.asm["ptx"], compiled.metadata, arguments

    def run(self, card, grid):
        maps, values = iter(self._facts.tensordesc_meta), []
        for value in self._arguments:
            if not isinstance(value, Tiled):
                values.append(ctypes.c_int32(value) if isinstance(value, int) else value)
                continue
            array, facts = value.array, next(maps)
            swizzle_bytes = 16 << facts["swizzle"]
            values.append(card.tensor_map(array, facts["block_size"], swizzle_bytes, facts["fp4_padded"]))
            values += [ctypes.c_int32(size) for size in array.shape]
            values += [ctypes.c_int64(stride // array.itemsize) for stride in array.strides]
        # The last two are Triton's scratch buffers.
        values += [ctypes.c_void_p(), ctypes.c_void_p()]
        blocks = self._facts.num_ctas
        card.run(self.ptx, values, (grid[0] * blocks, grid[1]), 32 * self._facts.num_warps, self._facts.shared, blocks)
