#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

Value blockIndex(fuse::Builder& b) { return tile::BlockIndexOp::create(b, b.getI32Type(), 0); }

Value cursorAt(fuse::Builder& b, fuse::Operand stage) {
  return tile::StartOp::create(b, b.getType<tile::CursorType>(), b.as(stage, b.getI32Type()));
}

Value advance(fuse::Builder& b, Value ring, Value cursor, int64_t steps) {
  return tile::AdvanceOp::create(b, cursor.getType(), ring, cursor, steps);
}

ValueRange acquire(fuse::Builder& b, tile::Side side, Value ring, Value cursor, bool shared) {
  return tile::AcquireOp::create(b, tile::buffersOf(ring.getType()), side, ring, cursor, shared).getBuffers();
}

Value extremeOf(fuse::Builder& b, fuse::Combiner combiner, Value tile) {
  return tile::ExtremeOp::create(b, b.getI32Type(), combiner, tile);
}

Value tmaStride(ProgramBuilder& host, const fuse::Port& port, int64_t axis) {
  const Value stride = host.strideBytes(port, axis);
  if (fuse::elementBits(port.type) != 6) return stride;
  return host.select(host.lessEqual(host.size(port.value, axis), 1),
                     host.mul(host.ceilDiv(stride, kTmaAlignment), kTmaAlignment), stride);
}

Value Context::rowCount() const {
  const Value tokens = problem.tokens.codeValue;
  return b.convert(host.size(tokens, fuse::rankOf(tokens) - 2), b.getI32Type());
}

Value Context::tensorMap(const fuse::Port& port, int64_t columns, tile::BufferType buffer, int64_t rows) const {
  Values strides;
  for (int64_t axis = fuse::rankOf(port.value) - 2; axis >= 0; --axis) strides.push_back(tmaStride(host, port, axis));
  return tensorMap(host.address(port), port.value, strides, columns, buffer, rows);
}

Value Context::tensorMap(Value address, Value like, ValueRange strides, int64_t columns, tile::BufferType buffer,
                         int64_t rows) const {
  constexpr int64_t kL2Promotion = 256;
  Values sizes = {host.i64(columns)};
  for (int64_t axis = fuse::rankOf(like) - 2; axis >= 0; --axis) sizes.push_back(host.size(like, axis));
  SmallVector<int64_t> box = {buffer.panelColumns(), rows};
  box.resize(sizes.size(), 1);
  return host::TensorMapOp::create(host, host.getType<host::TensorMapType>(), address, sizes, strides, box,
                                   buffer.elementBytes(), buffer.getSwizzle(), kL2Promotion);
}

}  // namespace warpsmith::matmul
