#pragma once

#include "lowering/schedule/segment_tiles.h"

namespace warpsmith {

/// Writes the work on one row of a segments kernel, for some of its heads and columns.
class SegmentRow {
 public:
  struct Options {
    /// How many warps share the items.
    int64_t itemWarps = 1;
    /// How many items a warp reads at once.
    int64_t unroll = 1;
  };

  /// Reads the row's bounds, and whatever decides if it is written.
  SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
             const SegmentTiling& tiling, const Options& options, const SegmentPlace& place);

  /// An i32. Null if the kernel has no items.
  [[nodiscard]] Value length() const { return length_; }
  /// Whether any output of the row is written. Null if one always is.
  Value isWanted();

  /// Computes and stores a row that has exactly `count` items.
  void emitExactly(int64_t count);
  /// The same for any row of at least `least` items, which must be 1 or more.
  void emitAtLeast(int64_t least);

 private:
  /// The values that are known for the row as a whole, or for one item of it.
  struct Scope {
    SegmentPlace place;
    DenseMap<Value, SegmentTile> tiles{};
  };

  void readBounds();
  Scope itemScope(Value item, bool mayBeMissing);
  SegmentTile tileOf(Value value, Scope& scope);
  SegmentTile compute(Operation* op, Scope& scope);
  void computeAll(ArrayRef<Operation*> ops, MutableArrayRef<Scope> scopes);
  void loadInputs(bool ofItems, MutableArrayRef<Scope> scopes);

  [[nodiscard]] SegmentAxes totalAxes(Operation* reduction) const;
  SegmentTile accumulate(Operation* reduction, SegmentTile total, MutableArrayRef<Scope> items);
  void accumulateRest(const SegmentPlan::Stage& stage, int64_t first, MutableArrayRef<SegmentTile> totals);
  SegmentTile finish(Operation* reduction, const SegmentTile& total);
  void emit(MutableArrayRef<Scope> firstItems, bool mayHaveMore);

  fuse::Builder* device_;
  ProgramBuilder* program_;
  TensorAccess* access_;
  const SegmentPlan* plan_;
  Options options_;
  SegmentTiles tiles_;
  Scope row_;
  /// The segment's first item, as an i64.
  Value start_;
  Value length_;
};

}  // namespace warpsmith
