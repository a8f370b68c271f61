#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {
namespace {

// Both from the innermost axis out. That one has no stride.
Values tmaSizes(ProgramBuilder& host, Value tensor, int64_t columns) {
  Values sizes = {host.i64(columns)};
  for (int64_t axis = fuse::rankOf(tensor) - 2; axis >= 0; --axis) sizes.push_back(host.size(tensor, axis));
  return sizes;
}

Values tmaStrides(ProgramBuilder& host, const fuse::Port& port) {
  Values strides;
  for (int64_t axis = fuse::rankOf(port.value) - 2; axis >= 0; --axis) strides.push_back(tmaStride(host, port, axis));
  return strides;
}

/// With 256 bytes, a row of the next stage comes into L2 with this one's, which the short ring of a large tile needs.
/// But groups that stream their weights through a short k, and few tokens, are 2 to 3% slower that way.
int64_t l2Promotion(const Problem& problem, const Plan& plan) {
  const bool streams = problem.grouping && plan.multicast == Multicast::None && problem.k <= 2048;
  return plan.tokens() >= 128 && plan.stages <= 4 && !streams ? 256 : 128;
}

Value encodeMap(const Context& c, Value address, ValueRange sizes, ValueRange strides, tile::BufferType buffer,
                int64_t rows) {
  ProgramBuilder& host = c.host;
  SmallVector<int64_t> box = {buffer.panelColumns(), rows};
  box.resize(sizes.size(), 1);
  return host::TensorMapOp::create(host, host.getType<host::TensorMapType>(), address, sizes, strides, box,
                                   buffer.elementBytes(), buffer.getSwizzle(), l2Promotion(c.problem, c.plan));
}

}  // namespace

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

Values Context::withPlanOf(const WorkItem& item, function_ref<Values(const Context&)> body) const {
  if (plan.lastWave.empty()) return body(*this);
  return branch(
      b, b.equal(item.together, 0), [&] { return body(*this); }, [&] { return body(with(plan.lastWave.front())); });
}

Value Context::rowCount() const { return b.convert(rowsOf(host, problem), b.getI32Type()); }

Value Context::tensorMap(const fuse::Port& port, int64_t columns, tile::BufferType buffer, int64_t rows,
                         Value fewerRows) const {
  const std::string key =
      llvm::formatv("map {0} {1} {2} {3} {4} {5} {6} {7}", port.name.getValue(), columns, buffer.panelColumns(),
                    buffer.elementBytes(), buffer.getSwizzle(), rows, fewerRows != nullptr, l2Promotion(problem, plan));
  return host.once(key, [&] {
    const Value map = tensorMap(host.address(port), port.value, tmaStrides(host, port), columns, buffer, rows);
    if (fewerRows) map.getDefiningOp<host::TensorMapOp>().getBoxRowsMutable().assign(fewerRows);
    return map;
  });
}

Value Context::tensorMap(Value address, Value like, ValueRange strides, int64_t columns, tile::BufferType buffer,
                         int64_t rows) const {
  return encodeMap(*this, address, tmaSizes(host, like, columns), strides, buffer, rows);
}

Value Context::bandMap(const fuse::Port& port, int64_t columns, tile::BufferType buffer, int64_t rows) const {
  const std::string key = llvm::formatv("band map {0} {1} {2} {3}", buffer.panelColumns(), buffer.elementBytes(), rows,
                                        l2Promotion(problem, plan));
  return host.once(key, [&] {
    Values sizes = tmaSizes(host, port.value, columns);
    Values strides = tmaStrides(host, port);
    sizes[1] = host.i64(problem.bands);
    sizes.insert(sizes.begin() + 1, host.i64(problem.bandWidth()));
    strides.insert(strides.begin(), host.mul(strides.front(), problem.bands));
    return encodeMap(*this, host.address(port), sizes, strides, buffer, rows);
  });
}

/// The rows get two axes of one stride. The inner is as long as a tile, and the outer slides it along the tensor until
/// it ends with the tile's last row. The map starts a tile before the tensor, but no box does.
std::pair<Value, Values> Context::raggedTile(const fuse::Port& port, int64_t columns, tile::BufferType buffer,
                                             const WorkItem& item) const {
  Values sizes = tmaSizes(host, port.value, columns);
  Values strides = tmaStrides(host, port);
  const Value rowStride = strides.front();
  sizes[1] = host.add(sizes[1], 1);
  sizes.insert(sizes.begin() + 1, host.i64(plan.tokens()));
  strides.insert(strides.begin(), rowStride);
  const Value address = host.sub(host.address(port), host.mul(rowStride, plan.tokens()));
  Values corner = {b.add(item.row, item.rows), b.sub(plan.tokens(), item.rows), item.column};
  if (fuse::rankOf(port.value) == 3) corner.insert(corner.begin(), item.group);
  return {encodeMap(*this, address, sizes, strides, buffer, buffer.rows()), corner};
}

}  // namespace warpsmith::matmul
