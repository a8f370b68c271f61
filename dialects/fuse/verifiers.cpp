#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {

LogicalResult verifyDim(Operation* op, Value value, int64_t dim) {
  if (dim >= 0 && dim < rankOf(value)) return success();
  return op->emitOpError() << "names dimension " << dim << ", but " << value.getType() << " has " << rankOf(value);
}

LogicalResult verifyShape(Operation* op, Value result, ArrayRef<int64_t> expected) {
  if (shapeOf(result) == expected) return success();
  return op->emitOpError() << "of " << op->getOperand(0).getType() << " gives "
                           << RankedTensorType::get(expected, getElementTypeOrSelf(result)) << ", not "
                           << result.getType();
}

LogicalResult verifyIsInput(Operation* op, Value value, StringRef name) {
  if (isa<BlockArgument>(value) || value.getDefiningOp<StageOp>()) return success();
  return op->emitOpError() << "needs its " << name << " to be an input of the kernel, or a result of fuse.stage";
}

LogicalResult verifyIsOnlyStored(Operation* op) {
  if (llvm::all_of(op->getUsers(), llvm::IsaPred<ReturnOp, StageOp>)) return success();
  return op->emitOpError() << "may only be used by fuse.return or fuse.stage";
}

}  // namespace warpsmith::fuse
