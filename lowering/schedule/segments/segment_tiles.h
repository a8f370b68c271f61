#pragma once

#include "lowering/schedule/segments/segment_tiling.h"
#include "lowering/tiling/placement.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// The coordinates of the tiles at hand along each axis.
struct SegmentPlace {
  DimRange row, head, column, item;
};

/// The tiles of a segments kernel. Their dimensions are the Item, Head and Column axes, in that order.
class SegmentTiles {
 public:
  SegmentTiles(fuse::Builder& device, const SegmentPlan& plan, const SegmentTiling& tiling)
      : device_(&device), plan_(&plan), tiling_(tiling) {}

  /// For work that has no columns: the lanes that would differ in them take an item each.
  [[nodiscard]] SegmentTiles withoutColumns() const;
  /// For one item at a time: the threads that would differ in it hold copies.
  [[nodiscard]] SegmentTiles withoutItems() const;
  /// How many items a tile spans. Only if they are several does it have an Item dimension.
  [[nodiscard]] int64_t items() const { return spansItems_ ? tiling_.size(LoopAxis::Item) : 1; }

  [[nodiscard]] Dims shape() const;
  [[nodiscard]] TileBuilder builder() const { return {*device_, shape()}; }
  /// Those of `axes` that tiles have.
  [[nodiscard]] Dims dimsOf(ArrayRef<LoopAxis> axes) const;
  [[nodiscard]] tile::Layout layout(const Dims& dims) const;

  /// The tile's coordinates along Item, Head or Column, from the i64 `first` on.
  [[nodiscard]] DimRange rangeFrom(LoopAxis axis, Value first) const;
  /// One row, and one tile of its heads and columns. All three are i64.
  [[nodiscard]] SegmentPlace placeAt(Value row, Value head, Value column) const;
  /// Leaves out the heads of the last tile that do not exist.
  [[nodiscard]] SegmentPlace withHeadMask(ProgramBuilder& program, SegmentPlace place) const;
  [[nodiscard]] Placement placementOf(ArrayRef<LoopAxis> axes, const SegmentPlace& place) const;
  [[nodiscard]] Placement placementOf(Value value, const SegmentPlace& place) const {
    return placementOf(plan_->axesOf(value), place);
  }

 private:
  fuse::Builder* device_;
  const SegmentPlan* plan_;
  SegmentTiling tiling_;
  bool spansItems_ = true;
};

/// The ranges of `place` that a value's dimensions run along.
SmallVector<DimRange, 4> rangesOf(ArrayRef<LoopAxis> axes, const SegmentPlace& place);

/// As host i64 values, which are 1 for an axis that the kernel does not have.
Value extentOf(ProgramBuilder& program, const SegmentPlan& plan, LoopAxis axis);
Value tilesAlong(ProgramBuilder& program, const SegmentPlan& plan, const SegmentTiling& tiling, LoopAxis axis);

/// The extent as a host i32.
Value narrowExtentOf(ProgramBuilder& program, const SegmentPlan& plan, LoopAxis axis);

}  // namespace warpsmith
