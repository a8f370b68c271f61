#pragma once

#include "lowering/schedule/segments/segment_tiling.h"
#include "lowering/tiling/seeds.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

/// A warp's part of a value. It is stored only along the axes that it varies along, so a scalar if there are none.
struct SegmentTile {
  Value value;
  /// In rising order.
  SegmentAxes axes;
};

/// Where the tiles at hand lie along each axis.
struct SegmentPlace {
  /// The first coordinates, as i64.
  Value row, head, column, item;
  /// Which of the items are in the segment. Null if all are.
  SegmentTile itemMask;
};

/// Computes with the tiles of a segments kernel, and folds what a known number of items makes needless.
class SegmentTiles {
 public:
  SegmentTiles(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
               const SegmentTiling& tiling)
      : device_(&device), program_(&program), access_(&access), plan_(&plan), tiling_(tiling) {}

  /// For work that has no columns: the lanes that would differ in them take an item each.
  [[nodiscard]] SegmentTiles withoutColumns() const;
  /// For one item at a time: the threads that would differ in it hold copies.
  [[nodiscard]] SegmentTiles withoutItems() const;
  /// How many items a tile spans. Only if they are several does it have an Item axis.
  [[nodiscard]] int64_t items() const { return spansItems_ ? tiling_.size(SegmentAxis::Item) : 1; }

  /// Those of `axes` and `more` that tiles have.
  [[nodiscard]] SegmentAxes tileAxes(ArrayRef<SegmentAxis> axes, ArrayRef<SegmentAxis> more = {}) const;
  /// Repeats a tile along the rest of `axes`.
  Value expand(const SegmentTile& tile, const SegmentAxes& axes);
  /// `first` plus each element's own coordinate along `axis`.
  SegmentTile coordinates(SegmentAxis axis, Value first);
  [[nodiscard]] tile::Layout layout(const SegmentAxes& axes) const;

  SegmentTile elementwise(Operation* op, ArrayRef<SegmentTile> operands);
  /// `axes` are those of the port's dimensions.
  SegmentTile load(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place);
  SegmentTile gather(fuse::GatherOp op, const SegmentTile& indices, const SegmentPlace& place);
  void store(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place, const SegmentTile& tile,
             Value mask);

 private:
  [[nodiscard]] SmallVector<int64_t> shape(const SegmentAxes& axes) const;
  Window window(const SegmentAxes& portAxes, const SegmentAxes& axes, const SegmentPlace& place);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  TensorAccess* access_;
  const SegmentPlan* plan_;
  SegmentTiling tiling_;
  bool spansItems_ = true;
};

/// As host i64 values, which are 1 for an axis that the kernel does not have.
Value extentOf(ProgramBuilder& program, const SegmentPlan& plan, SegmentAxis axis);
Value tilesAlong(ProgramBuilder& program, const SegmentPlan& plan, const SegmentTiling& tiling, SegmentAxis axis);

/// The extent as a host i32.
Value narrowExtentOf(ProgramBuilder& program, const SegmentPlan& plan, SegmentAxis axis);

/// Null along the Unit axis.
Value firstCoordinate(const SegmentPlace& place, SegmentAxis axis);

}  // namespace warpsmith
