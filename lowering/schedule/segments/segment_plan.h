#pragma once

#include <array>

#include "dialects/fuse/size_analysis.h"

namespace warpsmith {

/// What a dimension is to the segments schedule. A tile has those of the first three that its value varies along.
enum class SegmentAxis : uint8_t {
  /// Counts the items of a row's segment, which reductions remove.
  Item,
  /// Any dimension between an output's rows and its columns.
  Head,
  /// The outputs' last dimension, when it is static.
  Column,
  Row,
  /// Has size 1.
  Unit,
};

using SegmentAxes = SmallVector<SegmentAxis, 4>;

/// One dimension of one value.
struct ValueDim {
  Value value;
  int64_t dim = 0;

  explicit operator bool() const { return static_cast<bool>(value); }
  [[nodiscard]] int64_t size() const { return fuse::shapeOf(value)[dim]; }
};

/// Reads a kernel as a loop nest over rows, heads and columns, which passes over each row's items once or more.
class SegmentPlan {
 public:
  struct Output {
    fuse::Port port;
    Value value;
    /// The rows that are written, or null for all.
    Value rows;
  };

  /// The reductions that can share one pass over the items, and what comes before it.
  struct Stage {
    /// Work done once a row, in order.
    SmallVector<Operation*> rowOps;
    /// Work done for each item, in order.
    SmallVector<Operation*> itemOps;
    SmallVector<Operation*> reductions;
  };

  /// Reports the first op that does not fit such a nest.
  static FailureOr<SegmentPlan> make(fuse::KernelOp kernel, const fuse::SizeAnalysis& sizes);

  [[nodiscard]] const SegmentAxes& axesOf(Value value) const { return axes_.at(value); }
  [[nodiscard]] bool has(Value value, SegmentAxis axis) const { return llvm::is_contained(axesOf(value), axis); }
  /// Whether the outputs depend on `value`. Only then does it have axes.
  [[nodiscard]] bool uses(Value value) const { return axes_.contains(value); }
  /// A dimension that plays `axis`. Null if there is none.
  [[nodiscard]] ValueDim extent(SegmentAxis axis) const { return extents_[static_cast<size_t>(axis)]; }
  /// Null if every row has the whole Item dimension.
  [[nodiscard]] Value indptr() const { return indptr_; }

  /// How many items every row has, if that is known and small enough to unroll.
  [[nodiscard]] std::optional<int64_t> fewItems() const;

  /// The inputs and gathers whose elements are used, in order.
  [[nodiscard]] ArrayRef<Value> reads() const { return reads_; }
  [[nodiscard]] ArrayRef<Output> outputs() const { return outputs_; }
  /// What decides which rows are written. It needs no item.
  [[nodiscard]] ArrayRef<Operation*> maskOps() const { return maskOps_; }
  /// Whether whole rows are left out by their length, and nothing is gathered to decide it.
  [[nodiscard]] bool skipsRowsByLength() const;
  /// The last one has no reductions.
  [[nodiscard]] ArrayRef<Stage> stages() const { return stages_; }

 private:
  explicit SegmentPlan(const fuse::SizeAnalysis& sizes) : sizes_(&sizes) {}

  [[nodiscard]] std::string sizeText(ValueDim dim) const;
  LogicalResult setExtent(Operation* user, SegmentAxis axis, ValueDim dim);
  LogicalResult assign(Operation* user, Value value, const SegmentAxes& axes);
  LogicalResult assignOutputs(fuse::KernelOp kernel);
  LogicalResult assignOperands(Operation* op);
  LogicalResult assignItems(Operation* op, SegmentAxes axes, int64_t dim, Value indptr);
  LogicalResult orderStages(fuse::KernelOp kernel);

  const fuse::SizeAnalysis* sizes_;
  DenseMap<Value, SegmentAxes> axes_;
  std::array<ValueDim, 5> extents_;
  Value indptr_;
  SmallVector<Value> reads_;
  SmallVector<Output> outputs_;
  SmallVector<Operation*> maskOps_;
  SmallVector<Stage> stages_;
};

}  // namespace warpsmith
