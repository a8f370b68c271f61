// Verifiers and indexing of the ops that gather, reduce and mask whole rows.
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

/// An element of the result reads two neighbouring bounds, or searches them all.
Indexing indptrIndexing() { return {{DimUse::Indirect}}; }

}  // namespace

LogicalResult SegmentReduceOp::verify() {
  if (failed(verifySegments(*this, getIndptr(), getResult()))) return failure();
  return verifyRows(*this, getSource(), shapeOf(getResult()).front());
}

Indexing SegmentReduceOp::getIndexing(unsigned operand) {
  return operand == 0 ? sameDimsBut(getSource(), 0, {DimUse::Ragged, 0}) : indptrIndexing();
}

LogicalResult SegmentBroadcastOp::verify() {
  if (failed(verifySegments(*this, getIndptr(), getSource()))) return failure();
  return verifyRows(*this, getSource(), shapeOf(getResult()).front());
}

Indexing SegmentBroadcastOp::getIndexing(unsigned operand) {
  return operand == 0 ? sameDimsBut(getSource(), 0, {DimUse::Indirect}) : indptrIndexing();
}

LogicalResult SegmentLengthOp::verify() { return verifySegments(*this, getIndptr(), getResult()); }

Indexing SegmentLengthOp::getIndexing(unsigned operand) {
  return operand == 0 ? Indexing(rankOf(getSource()), {DimUse::Unread}) : indptrIndexing();
}

LogicalResult GatherOp::verify() { return verifyRows(*this, getTable(), shapeOf(getIndices())); }

Indexing GatherOp::getIndexing(unsigned operand) {
  if (operand == 1) return sameDims(getIndices());
  Indexing indexing = {{DimUse::Indirect}};
  llvm::append_range(indexing, llvm::drop_begin(sameDims(getResult()), rankOf(getIndices())));
  return indexing;
}

LogicalResult WriteIfOp::verify() {
  if (failed(verifyIsOnlyStored(*this))) return failure();
  if (shapeOf(getRows()) == shapeOf(getSource()).take_front()) return success();
  return emitOpError() << "needs an element of " << getRows().getType() << " for each row of " << getType();
}

}  // namespace warpsmith::fuse
