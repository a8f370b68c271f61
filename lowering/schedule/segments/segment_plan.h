#pragma once

#include <array>

#include "dialects/fuse/size_analysis.h"
#include "lowering/analysis/loop_axes.h"

namespace warpsmith {

/// What each dimension of a value runs along: Row, Head, Column or Item, or Whole if its size is 1.
using SegmentAxes = SmallVector<LoopAxis, 4>;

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
  struct Pass {
    /// Work done once a row, in order.
    SmallVector<Operation*> rowOps;
    /// Work done for each item, in order.
    SmallVector<Operation*> itemOps;
    SmallVector<Operation*> reductions;
  };

  /// Nothing if the kernel gains nothing from such a nest, or does not fit one. The rows schedule then takes it.
  static std::optional<SegmentPlan> make(fuse::KernelOp kernel, const fuse::SizeAnalysis& sizes);

  [[nodiscard]] const SegmentAxes& axesOf(Value value) const { return axes_.at(value); }
  [[nodiscard]] bool has(Value value, LoopAxis axis) const { return llvm::is_contained(axesOf(value), axis); }
  /// Whether the outputs depend on `value`. Only then does it have axes.
  [[nodiscard]] bool uses(Value value) const { return axes_.contains(value); }
  /// A dimension that plays `axis`. Null if there is none.
  [[nodiscard]] ValueDim extent(LoopAxis axis) const { return extents_[static_cast<size_t>(axis)]; }
  /// Null if every row has the whole Item dimension.
  [[nodiscard]] Value indptr() const { return indptr_.value_or(Value()); }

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
  [[nodiscard]] ArrayRef<Pass> passes() const { return passes_; }

 private:
  explicit SegmentPlan(const fuse::SizeAnalysis& sizes) : sizes_(&sizes) {}

  SegmentAxes findOutputs(fuse::KernelOp kernel);
  bool setExtent(LoopAxis axis, ValueDim dim);
  bool setItems(ValueDim items, Value indptr);
  bool assign(Value value, ArrayRef<Use> uses);
  bool fits(Operation* op);
  void findPasses(Block& body);

  const fuse::SizeAnalysis* sizes_;
  DenseMap<Value, SegmentAxes> axes_;
  std::array<ValueDim, 4> extents_;
  /// Known once the first op over items has been seen.
  std::optional<Value> indptr_;
  SmallVector<Value> reads_;
  SmallVector<Output> outputs_;
  SmallVector<Operation*> maskOps_;
  SmallVector<Pass> passes_;
};

}  // namespace warpsmith
