#pragma once

#include "lowering/schedule/segment_plan.h"
#include "lowering/schedule/tensor_access.h"

namespace warpsmith {

/// How the heads and columns of one row are dealt to warps, and to the lanes and registers of each.
struct SegmentTiling {
  /// Neighbouring columns that a lane takes at a time.
  int64_t run = 1;
  /// The lanes that share a head.
  int64_t lanes = 1;
  /// How many runs each of them holds.
  int64_t runs = 1;
  /// What one warp takes.
  int64_t heads = 1;
  int64_t columns = 1;
};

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
  /// With `itemWarps` > 1, tiles have an Item axis, which gives each warp of the block an item of its own.
  SegmentTiles(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
               const SegmentTiling& tiling, int64_t itemWarps)
      : device_(&device), program_(&program), access_(&access), plan_(&plan), tiling_(tiling), itemWarps_(itemWarps) {}

  /// Those of `axes` and `more` that tiles have.
  [[nodiscard]] SegmentAxes tileAxes(ArrayRef<SegmentAxis> axes, ArrayRef<SegmentAxis> more = {}) const;
  /// Repeats a tile along the rest of `axes`.
  Value expand(const SegmentTile& tile, const SegmentAxes& axes);
  /// `first` plus each element's own coordinate along `axis`.
  SegmentTile coordinates(SegmentAxis axis, Value first);
  /// Gives a tile its layout, from which layout assignment derives those of all that it is made of.
  Value pin(Value value, const SegmentAxes& axes);
  /// Lets a pinned tile meet tiles that have no layout yet.
  Value unpin(Value value);

  SegmentTile elementwise(Operation* op, ArrayRef<SegmentTile> operands);
  /// `axes` are those of the port's dimensions.
  SegmentTile load(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place);
  SegmentTile gather(fuse::GatherOp op, const SegmentTile& indices, const SegmentPlace& place);
  void store(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place, const SegmentTile& tile,
             Value mask);

 private:
  [[nodiscard]] int64_t size(SegmentAxis axis) const;
  [[nodiscard]] SmallVector<int64_t> shape(const SegmentAxes& axes) const;
  [[nodiscard]] tile::Layout layout(const SegmentAxes& axes) const;
  Window window(const SegmentAxes& portAxes, const SegmentAxes& axes, const SegmentPlace& place);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  TensorAccess* access_;
  const SegmentPlan* plan_;
  SegmentTiling tiling_;
  int64_t itemWarps_;
};

/// Null along the Unit axis.
Value firstCoordinate(const SegmentPlace& place, SegmentAxis axis);

}  // namespace warpsmith
