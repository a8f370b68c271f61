// Which loop of a schedule each dimension of each value runs along.
//
// A schedule says what the dimensions of its results run along, and each op's indexing carries that back to its
// operands. This is the walk that the tiler makes, but without emitting code: plans, the column split, the legality
// check and the aliasing analysis are all read off it.
#pragma once

#include "dialects/fuse/port.h"

namespace warpsmith {

enum class LoopAxis : uint8_t {
  /// A loop that a reduction removes.
  Item,
  /// The three by which blocks may differ. Heads lie between rows and columns, in the segments schedule.
  Head,
  Column,
  Row,
  /// A loop of the block over a dimension of its outputs.
  Loop,
  /// One of the four above, plus a constant.
  Shifted,
  /// The same static range in every block.
  Whole,
  /// Any coordinates: looked up, or of a loop that runs again inside another.
  Other,
};

struct DimAxis {
  LoopAxis axis = LoopAxis::Whole;
  /// How many coordinates one row needs at a time, if its columns are not cut into strips.
  int64_t extent = 1;
  int64_t origin = 0;
  /// For the items of a segment: its bounds, and what the segments run along.
  Value indptr;
  LoopAxis segments = LoopAxis::Row;
  /// The op that took the dimension off the schedule's own axes.
  Operation* cause = nullptr;

  bool operator==(const DimAxis&) const = default;
};

/// One way in which a value is needed.
using Use = SmallVector<DimAxis, 4>;
int64_t elementsOf(const Use& use);
bool runsAlong(const Use& use, LoopAxis axis);

/// How many dimensions lead up to the last dynamic one and include it, and the sizes of the rest.
int64_t rowRank(Value value);
ArrayRef<int64_t> rowShape(Value value);
/// A value's rows on the Row axis, its first other dimension on `columns`, and the rest whole.
Use rowUse(Value value, LoopAxis columns);

/// An output without the op that says where it is written.
struct Destination {
  static Destination of(Value output);

  Value value;
  /// At most one is not null.
  fuse::WriteIfOp writeIf;
  fuse::ScatterOp scatter;
};

class LoopAxes {
 public:
  struct Root {
    /// If it is an output, `use` is that of its `Destination::value`.
    Value value;
    Use use;
  };
  enum class Reductions : uint8_t { LoopIfNeeded, AlwaysLoop };

  /// The walk stops at `given` values, and at ops that the tiler cannot evaluate.
  explicit LoopAxes(ArrayRef<Root> roots, ArrayRef<Value> given = {}, Reductions reductions = Reductions::LoopIfNeeded);

  /// All that the roots need, operands first.
  [[nodiscard]] ArrayRef<Value> values() const { return values_; }
  /// Empty for any other value.
  [[nodiscard]] ArrayRef<Use> usesOf(Value value) const;
  [[nodiscard]] bool isGiven(Value value) const { return llvm::is_contained(given_, value); }
  /// The op at which the walk gave up, because lookups multiply the ways in which values are needed. Mostly null.
  [[nodiscard]] Operation* overflow() const { return overflow_; }

 private:
  void add(Value value, const Use& use);
  void addRoot(const Root& root);
  [[nodiscard]] DimAxis axisOf(OpOperand& operand, int64_t dim, const Use& result) const;

  SmallVector<Value> given_, values_;
  Reductions reductions_;
  DenseMap<Value, SmallVector<Use, 1>> uses_;
  int64_t count_ = 0;
  Operation* overflow_ = nullptr;
};

/// `roots` and every value that they depend on, operands first. The search stops at `given`.
SmallVector<Value> valuesBehind(ValueRange roots, ArrayRef<Value> given = {});

}  // namespace warpsmith
