#include "lowering/schedule/matmul/repair_flags.h"

namespace warpsmith::matmul {

using tile::Axis;

constexpr int64_t kWorkspaceAlignment = 256;

Value workspaceWithFlags(ProgramBuilder& host, Value bytes) {
  return host.add(bytes, kFlagCount + kWorkspaceAlignment);
}

Value flagsInWorkspace(ProgramBuilder& host) {
  return host.mul(host.ceilDiv(host.workspace(), kWorkspaceAlignment), kWorkspaceAlignment);
}

void storeFlag(const Context& c, Value value, Value mask) {
  const Value address = c.b.add(c.workspace.front(), c.i64(c.b.remUnsigned(blockIndex(c.b), kFlagCount)));
  const SmallVector<int64_t> strides(fuse::rankOf(value), 0);
  tile::StoreOp::create(c.b, c.b.convert(value, c.b.getI8Type()), address, ValueRange(), strides, Value(), mask);
}

Value needsRepair(const Context& c) {
  constexpr int64_t kWords = kFlagCount / 4;
  const tile::Layout layout = tile::Layout({{Axis::Register, 4, 0}, {Axis::Lane, tile::kLanes, 0}}).resized(0, kWords);
  const Type type = tile::withLayout(RankedTensorType::get({kWords}, c.b.getI32Type()), layout);
  const Value words = tile::LoadOp::create(c.b, type, c.workspace.front(), ValueRange(), ArrayRef<int64_t>{4}, Value(),
                                           Value(), /*alignment=*/16);
  return c.b.notEqual(extremeOf(c.b, fuse::Combiner::Max, words), 0);
}

}  // namespace warpsmith::matmul
