#pragma once

#include "dialects/fuse/port.h"

namespace warpsmith::fuse {

/// Names every dynamic dimension of every value in a kernel. Ports give the names, and ops pass them on.
class SizeAnalysis {
 public:
  /// Reports two sizes that meet in one op, a size that nothing determines, and one that no required input has.
  static FailureOr<SizeAnalysis> run(KernelOp kernel);

  /// The name of a dimension that is dynamic.
  [[nodiscard]] NamedSize nameOf(Value value, int64_t dim) const { return names_.at(root({value, dim})); }
  /// The name or the number. Two dimensions have the same size if these are equal.
  [[nodiscard]] std::string textOf(Value value, int64_t dim) const;

 private:
  using Dim = std::pair<Value, int64_t>;

  [[nodiscard]] Dim root(Dim dim) const;
  LogicalResult name(Operation* op, Dim dim, NamedSize size);
  LogicalResult join(Operation* op, Dim a, Dim b);
  LogicalResult joinAcross(Operation* op);
  LogicalResult nameSegments(Operation* op);
  LogicalResult joinScatter(ScatterOp op);
  LogicalResult joinPairs(Operation* op, ValueRange a, ValueRange b);
  LogicalResult joinRepeat(RepeatOp op);
  LogicalResult nameChunks(Operation* op);
  LogicalResult namePorts(KernelOp kernel, bool outputs);

  DenseMap<Dim, Dim> parents_;
  DenseMap<Dim, NamedSize> names_;
};

/// The positions of a value's dynamic dimensions.
SmallVector<int64_t> dynamicDims(Value value);

}  // namespace warpsmith::fuse
