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

  /// Of each segment of a batch, as i32 tiles.
  struct Marks {
    /// 1 where a tile starts.
    Value starts;
    /// 1 where the tile before cannot go on.
    Value stops;
  };
  /// By the first id of each segment.
  [[nodiscard]] Marks sample(Value firstSegment, const tile::Layout& layout) const;
  /// Without a trip to memory: tiles of `usualTileRows` own all rows, padding too.
  [[nodiscard]] Marks evenly(Value firstSegment, const tile::Layout& layout) const;
  /// The rows that the tile which starts at this place of a batch owns, with no group.
  [[nodiscard]] RowRange rowsOfTile(Value firstSegment, Value place, const Marks& marks) const;

  /// The run that starts at `first`, cut to a tile and at `end`. Its group is -1 if it is padding or empty.
  [[nodiscard]] RowRange runAt(Value first, Value end) const;

  /// The segments that are searched for strays in one trip to memory.
  [[nodiscard]] int64_t segmentsPerSearch() const;
  [[nodiscard]] Value hasStrays(Value firstSegment) const;
  [[nodiscard]] Value startsWithPadding(Value segment) const;

 private:
  [[nodiscard]] int64_t segmentsPerTile() const { return c_->plan.tokens() / segmentRows(); }
  [[nodiscard]] Value places() const;
  /// -1 for padding, and from `end` on.
  [[nodiscard]] Value groupsAt(Value rows, Value end) const;
  /// Over a vector that has no layout yet.
  [[nodiscard]] Value extreme(fuse::Combiner combiner, Value vector) const;

  const Context* c_;
  fuse::Builder* b_;
};

}  // namespace warpsmith::matmul
