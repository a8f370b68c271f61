#pragma once

#include "lowering/schedule/segments/segment_tiles.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith {

/// The items of `rows`, a placement with one range. Without an indptr, every row has them all.
Segment readSegment(fuse::Builder& device, ProgramBuilder& program, Tiler& tiler, const SegmentPlan& plan,
                    const Placement& rows);

/// Gives each fuse.segment_length of the plan its value at `rows`.
void bindLengths(Tiler& tiler, const SegmentPlan& plan, const Placement& rows, const Tile& lengths);

/// Writes the loops over the items of one row of a segments kernel, for some of its heads and columns. The tiler
/// computes each item, and all that comes before and after.
class SegmentRow {
 public:
  /// Reads the row's bounds, and whatever decides if it is written.
  SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
             const SegmentTiling& tiling, const SegmentPlace& place);

  /// An i32. Null if the kernel has no items.
  [[nodiscard]] Value length() const { return segment_.length.value; }
  /// Whether any output of the row is written. Null if one always is.
  Value isWanted();

  /// Computes and stores a row that has exactly `count` items.
  void emitExactly(int64_t count);
  /// The same for a row of `least` to `most` items, with no loop. `least` is 1 or more.
  void emitBetween(int64_t least, int64_t most);
  /// The same for any row of at least `least` items, which must be 1 or more.
  void emitAtLeast(int64_t least);

 private:
  [[nodiscard]] Placement rowPlacement() const { return tiles_.placementOf(LoopAxis::Row, row_); }
  SegmentPlace itemPlace(Value item, bool mayBeMissing);
  Tile get(Value value, const SegmentPlace& place) { return tiler_.get(value, tiles_.placementOf(value, place)); }
  void computeAll(ArrayRef<Operation*> ops, ArrayRef<SegmentPlace> places);
  void loadInputs(bool ofItems, ArrayRef<SegmentPlace> places);

  [[nodiscard]] Dims totalDims(Operation* reduction) const;
  Value startingFrom(const Tile& total, Operation* reduction);
  Tile accumulate(Operation* reduction, Tile total, ArrayRef<SegmentPlace> items);
  void accumulateInLoop(const SegmentPlan::Pass& pass, int64_t first, int64_t unroll, MutableArrayRef<Tile> totals);
  Tile finish(Operation* reduction, const Tile& total);
  void reduce(const SegmentPlan::Pass& pass, ArrayRef<SegmentPlace> firstItems, bool mayHaveMore);
  void store(const SegmentPlan::Output& output);
  void emit(int64_t count, int64_t least, bool mayHaveMore);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  const SegmentPlan* plan_;
  int64_t unroll_;
  SegmentTiles tiles_;
  Tiler tiler_;
  SegmentPlace row_;
  Segment segment_;
};

}  // namespace warpsmith
