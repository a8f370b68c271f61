// Finds the runs of the contiguous layout, where each row names its group and a run may start anywhere.
//
// No block has time to read every id. The rows fall into segments, and all blocks number the tiles by the first id of
// each. A tile owns its segments: its block reads their ids, and makes one product for each run among them. That leaves
// the strays, which are the rows with a group in a segment that starts with padding. Servers' packings have none.
#pragma once

#include "lowering/schedule/matmul/tile_scheduler.h"

namespace warpsmith::matmul {

class ContiguousRuns {
 public:
  explicit ContiguousRuns(const Context& context) : c_(&context), b_(&context.b) {}

  /// The rows that a tile takes if all runs are aligned as usual. The grid is sized by it.
  static int64_t usualTileRows(const Plan& plan) { return std::min(plan.tokens(), kUsualGroupAlignment); }

  [[nodiscard]] int64_t segmentRows() const;
  [[nodiscard]] int64_t segmentsPerLane() const;
  /// The rows of one segment, with no group.
  [[nodiscard]] RowRange rowsOfSegment(Value index) const;

  /// The token tiles of a batch of segments.
  struct Batch {
    Value firstSegment, tiles;
    /// They lie side by side from the batch's first row, so that finding one takes no search.
    Value isEven;
    /// If not: for each segment, the tiles that have started up to it, and 1 where the tile before cannot go on.
    Value ends, stops;
  };
  /// By the first id of each segment. With `ownsPadding`, which saves that trip to memory, even tiles own all rows.
  [[nodiscard]] Batch findTiles(Value firstSegment, Value ownsPadding) const;
  /// The rows that a tile owns, with no group.
  [[nodiscard]] RowRange rowsOfTile(const Batch& batch, Value tile, Value ownsPadding) const;

  /// For each of one or two ranges, the run that it starts with, cut to a tile. Its group is -1 if it is padding.
  [[nodiscard]] SmallVector<RowRange, 2> firstRuns(ArrayRef<RowRange> ranges) const;

  /// The segments that are searched for strays in one trip to memory.
  [[nodiscard]] int64_t segmentsPerSearch() const;
  [[nodiscard]] Value hasStrays(Value firstSegment) const;
  [[nodiscard]] Value startsWithPadding(Value segment) const;

 private:
  [[nodiscard]] int64_t segmentsPerTile() const { return c_->plan.tokens() / segmentRows(); }
  [[nodiscard]] int64_t segmentsOfEvenTile() const { return std::min<int64_t>(segmentsPerTile(), 2); }
  [[nodiscard]] Value places() const;
  [[nodiscard]] Value inRunLayout(Value vector) const;
  /// The first id of each segment of a batch, so many segments on.
  [[nodiscard]] Value sample(Value firstSegment, int64_t shift) const;
  /// The number of tiles, if the sample shows that they are even, and otherwise -1.
  [[nodiscard]] Value countEvenTiles(Value firstSegment) const;
  /// `Batch::ends` and `Batch::stops`.
  [[nodiscard]] Values markTiles(Value firstSegment) const;
  /// -1 for padding, and from `end` on.
  [[nodiscard]] Value groupsAt(Value rows, Value end) const;
  /// Over a vector that has no layout yet.
  [[nodiscard]] Value extreme(fuse::Combiner combiner, Value vector) const;

  const Context* c_;
  fuse::Builder* b_;
};

}  // namespace warpsmith::matmul
