#pragma once

#include "lowering/schedule/segments/segment_tiles.h"

namespace warpsmith {

/// The items of one row, or of each of a tile of rows, as i32.
struct Segment {
  Value start, length;
};

/// `rows` is i64. Where `mask` is false, nothing is read and the segment is empty.
Segment readSegment(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                    Value rows, Value mask = {});

/// Writes the work on one row of a segments kernel, for some of its heads and columns.
class SegmentRow {
 public:
  /// Reads the row's bounds, and whatever decides if it is written.
  SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
             const SegmentTiling& tiling, const SegmentPlace& place);

  /// An i32. Null if the kernel has no items.
  [[nodiscard]] Value length() const { return segment_.length; }
  /// Whether any output of the row is written. Null if one always is.
  Value isWanted();

  /// Computes and stores a row that has exactly `count` items.
  void emitExactly(int64_t count);
  /// The same for a row of `least` to `most` items, with no loop. `least` is 1 or more.
  void emitBetween(int64_t least, int64_t most);
  /// The same for any row of at least `least` items, which must be 1 or more.
  void emitAtLeast(int64_t least);

 private:
  /// The values that are known for the row as a whole, or for one item of it.
  struct Scope {
    SegmentPlace place;
    DenseMap<Value, SegmentTile> tiles{};
  };

  Scope itemScope(Value item, bool mayBeMissing);
  SmallVector<Scope> firstScopes(int64_t count, int64_t least);
  SegmentTile tileOf(Value value, Scope& scope);
  SegmentTile compute(Operation* op, Scope& scope);
  void computeAll(ArrayRef<Operation*> ops, MutableArrayRef<Scope> scopes);
  void loadInputs(bool ofItems, MutableArrayRef<Scope> scopes);

  [[nodiscard]] SegmentAxes totalAxes(Operation* reduction) const;
  Value startingFrom(const SegmentTile& total, Operation* reduction);
  SegmentTile accumulate(Operation* reduction, SegmentTile total, MutableArrayRef<Scope> items);
  void accumulateInLoop(const SegmentPlan::Stage& stage, int64_t first, int64_t unroll,
                        MutableArrayRef<SegmentTile> totals);
  SegmentTile finish(Operation* reduction, const SegmentTile& total);
  void reduce(const SegmentPlan::Stage& stage, MutableArrayRef<Scope> firstItems, bool mayHaveMore);
  void emit(MutableArrayRef<Scope> firstItems, bool mayHaveMore);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  const SegmentPlan* plan_;
  int64_t unroll_;
  SegmentTiles tiles_;
  Scope row_;
  Segment segment_;
};

}  // namespace warpsmith
