// The reference interpreter: what a `fuse.kernel` means. It shares no code with the lowering or the simulator.
#pragma once

#include "compiler/interpreter/numeric/reduction.h"
#include "dialects/fuse/size_analysis.h"
#include "llvm/ADT/StringMap.h"

namespace warpsmith::reference {

/// The sizes that are given at launch, by name.
using Sizes = llvm::StringMap<int64_t>;

/// Of a scalar's type, or of a tensor's elements.
Format formatOf(Type type);
Reduction reductionOf(fuse::Combiner combiner);

/// The values of one run of a kernel.
class Evaluation {
 public:
  Evaluation(const fuse::SizeAnalysis& analysis, const Sizes& sizes) : analysis_(analysis), sizes_(sizes) {}

  const Tensor& operator[](Value value) const { return values_.at(value); }
  Tensor& operator[](Value value) { return values_.at(value); }
  void define(Value value, Tensor tensor) { values_[value] = std::move(tensor); }
  void forget(Value value) { values_.erase(value); }
  /// With this run's sizes for the dynamic dimensions.
  Shape shapeOf(Value value) const;

 private:
  const fuse::SizeAnalysis& analysis_;
  const Sizes& sizes_;
  DenseMap<Value, Tensor> values_;
};

// A family of ops is one file. It defines the op's results, or returns false if the op is not its own.
bool evaluateFloatOp(Operation* op, Evaluation& values);
bool evaluateIntegerOp(Operation* op, Evaluation& values);
bool evaluateLineOp(Operation* op, Evaluation& values);
bool evaluateMatmulOp(Operation* op, Evaluation& values);
bool evaluateSegmentOp(Operation* op, Evaluation& values);
bool evaluateSortOp(Operation* op, Evaluation& values);
bool evaluateTensorOp(Operation* op, Evaluation& values);
bool evaluateCollectiveOp(Operation* op, MutableArrayRef<Evaluation> ranks);

/// No output is written in the rows that are in no group, even where it does not depend on the product.
void skipRowsWithoutGroup(fuse::KernelOp kernel, Evaluation& values);
/// The places of a scatter, but none for such rows.
Tensor placesOfRowsInGroups(fuse::ScatterOp scatter, Evaluation& values);

/// What one rank writes of a sharded value. The other rows are unwritten.
Tensor ownedRows(const Tensor& sharded, int64_t rank, int64_t world);

/// Runs the body on each rank; an ordinary kernel has one. Each holds its arguments before, and the values that it
/// returns after.
LogicalResult interpret(fuse::KernelOp kernel, MutableArrayRef<Evaluation> ranks);

}  // namespace warpsmith::reference
