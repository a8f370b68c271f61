#pragma once

#include "lowering/analysis/column_split.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith {

/// The part of a kernel's rows that one block works on.
struct BlockShare {
  int64_t rows = 1;
  /// How many of a value's static dimensions make rows too.
  int64_t staticRowDims = 0;
  /// Each row's index along each of the dimensions that make the rows: an i64, or a tile of `rows` of them.
  SmallVector<Value> indices;
  /// Which rows exist, as an i1 tile of `rows`. Null if all do.
  Value mask;

  /// Without a split, the block has whole rows. With one, it has `strips` of each from `firstStrip` (an i64) on.
  std::optional<ColumnSplit> split;
  int64_t strips = 0;
  Value firstStrip;
};

/// The tiler for a block that has rows: tile dimension 0 counts them, and the others are the value's static ones.
class RowTiler {
 public:
  RowTiler(ProgramBuilder& program, TensorAccess& access, fuse::Builder& device, BlockShare share,
           Tiler::Options options = {})
      : device_(&device), share_(std::move(share)), tiler_(program, access, device, options) {}

  Tiler& tiler() { return tiler_; }
  /// Of a value that has the block's rows, or none.
  [[nodiscard]] Placement placementOf(Value value) const;

  // The tiler's functions at that placement. These tiles have all of its dimensions, but a bound one may be a scalar.
  Value get(Value value);
  void bind(Value value, Value tile);
  void loadInputs(ValueRange values);
  void compute(Value output) { tiler_.compute(output, placementOf(output)); }
  void store(const fuse::Port& port) { tiler_.store(port, placementOf(port.value)); }
  Window windowOf(Value value) { return tiler_.windowOf(value, placementOf(value)); }

 private:
  fuse::Builder* device_;
  BlockShare share_;
  Tiler tiler_;
};

}  // namespace warpsmith
