#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {

std::vector<Key> rowScheduleKeys() {
  return {Key::integer("row_threads", 1, 1024, "Threads that share a row: a power of two, or whole warps."),
          Key::integer("run", 1, 128, "Neighbouring elements that a thread takes at a time."),
          Key::integer("rows", 1, 1024, "Rows of one block."),
          Key::integer("columns", 1, 65536, "About how many columns one block takes, where columns are independent."),
          Key::boolean("streaming", "Keep the rows out of the first-level cache.")};
}

std::vector<Key> segmentScheduleKeys() {
  return {Key::integer("warps", 1, 16, "The warps of a block."),
          Key::integer("item_lanes", 1, 32, "The lanes of a warp that take different items."),
          Key::integer("runs", 1, 4, "The 16-byte pieces of an item that one lane takes."),
          Key::integer("unroll", 1, 16, "The items that a lane reads at once."),
          Key::integer("warp_rows", 1, 64, "The rows that a warp takes in turn."),
          Key::integer("long_above", 1, 2'000'000'000, "The most items of a row that one warp takes alone."),
          Key::integer("long_unroll", 1, 16, "The items of a longer row that a lane reads at once."),
          Key::integer("long_warps", 1, 64, "The warps of each multiprocessor that look for such rows."),
          Key::integer("registers", 32, 255, "The most registers of a thread.")};
}

SmallVector<Value> addStage(fuse::Builder& builder, StringRef name, ValueRange values) {
  return fuse::StageOp::create(builder, values.getTypes(), name, values).getStored();
}

NamedAttribute sampleRange(OpBuilder& builder, int64_t low, int64_t high) {
  return {"sample", builder.getDictionaryAttr(
                        {{"low", builder.getI64IntegerAttr(low)}, {"high", builder.getI64IntegerAttr(high)}})};
}

NamedAttribute sampleRange(OpBuilder& builder, int64_t low, StringRef high) {
  return {"sample",
          builder.getDictionaryAttr({{"low", builder.getI64IntegerAttr(low)}, {"high", builder.getStringAttr(high)}})};
}

}  // namespace warpsmith
