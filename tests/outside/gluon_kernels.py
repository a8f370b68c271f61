"""A product in Gluon, Triton's lower level, which can ask for pairs of blocks and for each shape of tcgen05.ld."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma


def tile_layouts(tile, blocks):
    """Of A, B and the accumulator. The blocks of a pair divide the rows of each, and `tile[2]` decides the swizzle."""
    tile_m, tile_n, tile_k = tile
    halves = [[1, 0]] * (blocks - 1)
    operands = [
        gl.NVMMASharedLayout.get_default_for([rows, tile_k], gl.bfloat16, cga_layout=halves) for rows in tile[:2]
    ]
    return *operands, blackwell.TensorMemoryLayout((tile_m // blocks, tile_n), 1, halves, two_ctas=blocks == 2)


@gluon.jit
def one_stage(a, b, out, steps, accumulator: gl.constexpr, load_shape: gl.constexpr):
    tile_m: gl.constexpr = a.block_type.shape[0]
    tile_n: gl.constexpr = b.block_type.shape[0]
    tile_k: gl.constexpr = a.block_type.shape[1]
    left = gl.allocate_shared_memory(a.dtype, a.block_type.shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_type.shape, b.layout)
    total = blackwell.allocate_tensor_memory(gl.float32, [tile_m, tile_n], accumulator)
    loaded, multiplied = mbarrier.allocate_mbarrier(two_ctas=accumulator.two_ctas), mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, count=1)
    mbarrier.init(multiplied, count=1)
    row, column = gl.program_id(0) * tile_m, gl.program_id(1) * tile_n
    for step in range(steps):
        mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [row, step * tile_k], loaded, left)
        tma.async_load(b, [column, step * tile_k], loaded, right)
        mbarrier.wait(loaded, step & 1)
        blackwell.tcgen05_mma(left, right.permute((1, 0)), total, use_acc=step > 0, mbarriers=[multiplied])
        mbarrier.wait(multiplied, step & 1)
    layout: gl.constexpr = total.get_reg_layout(instr_variant=load_shape)
    rows = row + gl.arange(0, tile_m, gl.SliceLayout(1, layout))
    columns = column + gl.arange(0, tile_n, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * (gl.num_programs(1) * tile_n) + columns[None, :], total.load(layout))
