#include "lowering/threads/mma_operands.h"

namespace warpsmith {

MatrixDescriptors::MatrixDescriptors(ThreadEmitter& e, Value buffer, Value firstRow, int64_t mode)
    : emitter_(&e),
      type_(cast<tile::BufferType>(buffer.getType())),
      low_(e.add(e.registersOf(buffer)[2], e.mul(firstRow, type_.panelBytes() / 16))),
      mode_(mode) {}

Value MatrixDescriptors::at(int64_t row, int64_t byte) {
  const int64_t panel = type_.panelBytes();
  const int64_t offset = (byte / panel * type_.rows() + row) * panel + byte % panel;
  const int64_t leadingOffset = 1 << 16;  // Unused with a swizzle, where it is taken to be 1.
  return joinDescriptor(*emitter_, emitter_->add(low_, leadingOffset + (offset >> 4)), mode_ | 8 * panel >> 4);
}

Value joinDescriptor(PtxBuilder& builder, Value low, int64_t high) {
  return builder.ptx("mov.b64 $0, {$1, $2};", builder.getI64Type(), {low, builder.i32(high)}, Effects::None).front();
}

Registers fragmentWords(ThreadEmitter& e, Value tile, ArrayRef<int64_t> origin, int64_t depth) {
  const tile::Layout layout = tile::layoutOf(tile);
  const Registers held = e.registersOf(tile);
  Registers values;
  const int64_t inWord = 32 / fuse::elementBits(tile.getType());
  for (int64_t column = 0; column < depth; column += 4 * inWord)
    for (const int64_t row : {0, 8})
      for (const int64_t next : llvm::seq(inWord))
        values.push_back(held[*layout.registerAt({origin[0] + row, origin[1] + column + next})]);
  return e.pack(values, 32);
}

}  // namespace warpsmith
