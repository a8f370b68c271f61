#pragma once

#include "lowering/schedule/segments/segment_row.h"

namespace warpsmith {

/// Writes the two kinds of block of a segments kernel. A block works on one chunk of its rows: the heads and columns of
/// one tile. Values are i32, of the host unless they are named as an index.
class SegmentBlocks {
 public:
  /// Rows of more than `longAbove` items are long. If it is null, none is.
  SegmentBlocks(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                Value longAbove)
      : device_(&device), program_(&program), access_(&access), plan_(&plan), longAbove_(longAbove) {}

  /// Each warp goes through `rowsOfWarp` neighbouring rows on its own, and leaves out the long ones.
  void emitShortRows(const SegmentTiling& tiling, Value chunkIndex, Value firstWarpIndex, Value rowsOfWarp);
  /// The same for every `step`th row, where the plan skips rows: the lanes look at one each, and find those to write.
  void emitWantedRows(const SegmentTiling& tiling, Value chunkIndex, Value firstWarpIndex, Value step);

  /// The warps share the row, if it is in the batch and long.
  void emitLongRow(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex);
  /// The same for each long row among `firstRowIndex` and every `step`th row after it.
  void emitLongRows(const SegmentTiling& tiling, Value chunkIndex, Value firstRowIndex, Value step);

  /// Each warp takes one chunk of the block's row, and `emit` does its work. Warps that share items take it together.
  void emitChunks(const SegmentTiling& tiling, int64_t warps, function_ref<void(SegmentRow&)> emit);
  /// The row, in the code for its length.
  void emitAnyLength(SegmentRow& row, const SegmentTiling& tiling);

  void eachWarp(function_ref<void(Value)> body);

 private:
  Value rowCount();
  SegmentRow openRow(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex);
  void emitShortRow(SegmentRow& row, const SegmentTiling& tiling, ArrayRef<int64_t> lengths);
  void emitIfShort(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex);
  Value areWanted(Tiler& tiler, const Placement& rows, const Tile& lengths);
  Value nextRow(Value rowIndex, Value step, int64_t warps, bool isLong);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  TensorAccess* access_;
  const SegmentPlan* plan_;
  Value longAbove_;
};

}  // namespace warpsmith
