#include "lowering/schedule/matmul/early_loads.h"

#include "mlir/Analysis/SliceAnalysis.h"

namespace warpsmith::matmul {
namespace {

/// A larger tile has no registers to spare, and takes long enough to make up for the trip.
constexpr int64_t kMostAccumulators = 80;
constexpr int64_t kMostLoads = 4;

/// Only these may be read before the kernel before is known to be done.
bool isConstantInput(const Context& c, Value address) {
  auto op = address.getDefiningOp<host::AddressOp>();
  return op && llvm::any_of(c.host.ports(), [&](const fuse::Port& port) {
           return port.name == op.getArgument() && port.has("constant");
         });
}

}  // namespace

void hoistColumnLoads(const Context& c, Operation* mainloop) {
  if (!c.plan.swapped || c.plan.hasIssuer() || c.plan.accumulators() > kMostAccumulators) return;
  Block* block = mainloop->getBlock();
  const auto isLater = [&](Operation* op) { return op->getBlock() == block && !op->isBeforeInBlock(mainloop); };
  const int64_t columns = c.plan.weights() * c.plan.bands;
  // The tile scheduler has waited for the kernel before, if that may write the groups.
  const bool followsWait = c.problem.grouping && !c.problem.grouping->has("constant");
  int64_t hoisted = 0;
  for (tile::LoadOp load : llvm::to_vector(block->getOps<tile::LoadOp>())) {
    if (!isLater(load) || ShapedType::getNumElements(fuse::shapeOf(load)) > columns) continue;
    BackwardSliceOptions options(isLater);
    options.inclusive = options.omitBlockArguments = true;
    SetVector<Operation*> slice;
    if (failed(getBackwardSlice(load.getOperation(), &slice, options))) continue;
    const auto isArithmetic = [&](Operation* op) { return op == load || (isPure(op) && op->getNumRegions() == 0); };
    const auto takesConstant = [&](Operation* op) {
      return llvm::any_of(op->getOperands(), [&](Value operand) { return isConstantInput(c, operand); });
    };
    if (!llvm::all_of(slice, isArithmetic) || !(followsWait || llvm::any_of(slice, takesConstant))) continue;
    for (Operation* op : slice) op->moveBefore(mainloop);
    if (++hoisted == kMostLoads) return;
  }
}

}  // namespace warpsmith::matmul
