// Verifiers of the ops that gather, reduce and mask whole rows.
#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {
namespace {

/// The result has the source's shape with `leading` in place of its first dimension.
LogicalResult verifyRows(Operation* op, Value source, ArrayRef<int64_t> leading) {
  if (failed(verifyDim(op, source, 0))) return failure();
  SmallVector<int64_t> expected(leading);
  llvm::append_range(expected, shapeOf(source).drop_front());
  return verifyShape(op, op->getResult(0), expected);
}

/// `perSegment` has a row for each segment.
LogicalResult verifySegments(Operation* op, Value indptr, Value perSegment) {
  if (failed(verifyIsInput(op, indptr, "indptr")) || failed(verifyDim(op, op->getOperand(0), 0)) ||
      failed(verifyDim(op, op->getResult(0), 0)))
    return failure();
  const int64_t bounds = shapeOf(indptr).front();
  if (shapeOf(perSegment).front() == (ShapedType::isDynamic(bounds) ? bounds : bounds - 1)) return success();
  return op->emitOpError() << "needs one more element in " << indptr.getType() << " than rows in "
                           << perSegment.getType();
}

}  // namespace

LogicalResult SegmentReduceOp::verify() {
  if (failed(verifySegments(*this, getIndptr(), getResult()))) return failure();
  return verifyRows(*this, getSource(), shapeOf(getResult()).front());
}

LogicalResult SegmentBroadcastOp::verify() {
  if (failed(verifySegments(*this, getIndptr(), getSource()))) return failure();
  return verifyRows(*this, getSource(), shapeOf(getResult()).front());
}

LogicalResult SegmentLengthOp::verify() { return verifySegments(*this, getIndptr(), getResult()); }

LogicalResult GatherOp::verify() {
  if (failed(verifyIsInput(*this, getTable(), "table"))) return failure();
  return verifyRows(*this, getTable(), shapeOf(getIndices()));
}

LogicalResult WriteIfOp::verify() {
  if (failed(verifyIsOnlyStored(*this))) return failure();
  if (shapeOf(getRows()) == shapeOf(getSource()).take_front()) return success();
  return emitOpError() << "needs an element of " << getRows().getType() << " for each row of " << getType();
}

}  // namespace warpsmith::fuse
