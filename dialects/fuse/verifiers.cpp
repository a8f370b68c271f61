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

LogicalResult verifyResized(Operation* op, Value source, Value result, int64_t dim) {
  if (failed(verifyDim(op, source, dim)) || failed(verifyDim(op, result, dim))) return failure();
  if (ShapedType::isDynamic(shapeOf(source)[dim]) || ShapedType::isDynamic(shapeOf(result)[dim]))
    return op->emitOpError() << "needs dimension " << dim << " to be static, but has " << source.getType() << " and "
                             << result.getType();
  SmallVector<int64_t> expected(shapeOf(source));
  expected[dim] = shapeOf(result)[dim];
  return verifyShape(op, result, expected);
}

LogicalResult verifyIsInput(Operation* op, Value value, StringRef name) {
  const bool isInput = isa<BlockArgument>(value) && !isa<RepeatOp>(value.getParentBlock()->getParentOp());
  if (isInput || value.getDefiningOp<StageOp>()) return success();
  return op->emitOpError() << "needs its " << name << " to be an input of the kernel, or a result of fuse.stage";
}

LogicalResult verifyIsOnlyStored(Operation* op) {
  if (llvm::all_of(op->getUsers(), llvm::IsaPred<ReturnOp, StageOp>)) return success();
  return op->emitOpError() << "may only be used by fuse.return or fuse.stage";
}

}  // namespace warpsmith::fuse
