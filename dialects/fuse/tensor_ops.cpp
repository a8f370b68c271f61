// Verifiers and indexing of the ops that rearrange, convert and reduce tensors.
#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {
namespace {

/// The dimensions up to and including the last dynamic one.
ArrayRef<int64_t> dynamicPrefix(ArrayRef<int64_t> shape) {
  while (!shape.empty() && ShapedType::isStatic(shape.back())) shape = shape.drop_back();
  return shape;
}

Indexing offsetAlong(Value operand, int64_t dim, int64_t offset) {
  return sameDimsBut(operand, dim, {DimUse::Offset, dim, offset});
}

}  // namespace

LogicalResult IotaOp::verify() { return verifyDim(*this, getResult(), getDimAttr().getInt()); }

LogicalResult BroadcastOp::verify() {
  if (getElementTypeOrSelf(getSource()) != getType().getElementType())
    return emitOpError() << "cannot change the element type: " << getSource().getType() << " to " << getType();
  if (std::ssize(getDims()) != rankOf(getSource()))
    return emitOpError() << "lists " << getDims().size() << " dims, but " << getSource().getType() << " has "
                         << rankOf(getSource());
  for (auto [from, to] : llvm::enumerate(getDims())) {
    if (failed(verifyDim(*this, getResult(), to))) return failure();
    if (from > 0 && to <= getDims()[from - 1]) return emitOpError() << "needs its dims in rising order";
    if (shapeOf(getSource())[from] != getType().getDimSize(to))
      return emitOpError() << "puts dimension " << from << " of " << getSource().getType() << " at dimension " << to
                           << " of " << getType() << ", which has another size";
  }
  return success();
}

Indexing BroadcastOp::getIndexing(unsigned /*operand*/) {
  return llvm::map_to_vector<4>(getDims(), [](int64_t dim) { return DimUse{DimUse::Same, dim}; });
}

LogicalResult ReshapeOp::verify() {
  const ArrayRef<int64_t> from = shapeOf(getSource());
  const ArrayRef<int64_t> to = getType().getShape();
  const size_t kept = dynamicPrefix(from).size();
  if (dynamicPrefix(from) != dynamicPrefix(to))
    return emitOpError() << "cannot regroup dynamic dimensions: " << getSource().getType() << " to " << getType();
  const int64_t before = ShapedType::getNumElements(from.drop_front(kept));
  const int64_t after = ShapedType::getNumElements(to.drop_front(kept));
  if (before != after)
    return emitOpError() << "turns " << before << " elements of " << getSource().getType() << " into " << after
                         << " of " << getType();
  return success();
}

Indexing ReshapeOp::getIndexing(unsigned /*operand*/) {
  const ArrayRef<int64_t> from = shapeOf(getSource());
  const ArrayRef<int64_t> to = getType().getShape();
  int64_t kept = std::ssize(dynamicPrefix(from));
  while (kept + 1 < std::min(std::ssize(from), std::ssize(to)) && from[kept] == to[kept]) ++kept;
  Indexing indexing = sameDims(getSource());
  std::fill(indexing.begin() + kept, indexing.end(), DimUse{DimUse::Regrouped, kept});
  return indexing;
}

LogicalResult SliceOp::verify() {
  const int64_t dim = getDimAttr().getInt();
  const int64_t offset = getOffsetAttr().getInt();
  if (failed(verifyResized(*this, getSource(), getResult(), dim))) return failure();
  const int64_t size = shapeOf(getSource())[dim];
  if (offset < 0 || offset > size - getType().getDimSize(dim))
    return emitOpError() << "takes " << getType().getDimSize(dim) << " elements from " << offset << ", but dimension "
                         << dim << " has " << size;
  return success();
}

Indexing SliceOp::getIndexing(unsigned /*operand*/) {
  return offsetAlong(getSource(), getDimAttr().getInt(), getOffsetAttr().getInt());
}

LogicalResult PadOp::verify() {
  const int64_t dim = getDimAttr().getInt();
  if (failed(verifyResized(*this, getSource(), getResult(), dim))) return failure();
  if (getType().getDimSize(dim) < shapeOf(getSource())[dim])
    return emitOpError() << "cannot shorten " << getSource().getType() << " to " << getType() << "; use fuse.slice";
  return success();
}

Indexing PadOp::getIndexing(unsigned /*operand*/) { return offsetAlong(getSource(), getDimAttr().getInt(), 0); }

LogicalResult ConcatOp::verify() {
  const int64_t dim = getDimAttr().getInt();
  int64_t total = 0;
  for (const Value part : getParts()) {
    if (failed(verifyResized(*this, part, getResult(), dim))) return failure();
    total += shapeOf(part)[dim];
  }
  if (total == getType().getDimSize(dim)) return success();
  return emitOpError() << "joins " << total << " elements along dimension " << dim << ", but " << getType() << " has "
                       << getType().getDimSize(dim);
}

Indexing ConcatOp::getIndexing(unsigned operand) {
  int64_t start = 0;
  for (const Value earlier : getParts().take_front(operand)) start += shapeOf(earlier)[getDim()];
  return offsetAlong(getParts()[operand], getDimAttr().getInt(), -start);
}

LogicalResult ConvertOp::verify() {
  if (!isa<FloatType>(getElementTypeOrSelf(getSource())) || !isa<FloatType>(getElementTypeOrSelf(getType())))
    return emitOpError() << "is for floating-point types, not " << getSource().getType() << " to " << getType();
  if (withElement(getSource().getType(), getElementTypeOrSelf(getType())) != getType())
    return emitOpError() << "changes only the element type, not " << getSource().getType() << " to " << getType();
  return success();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyDim(*this, getSource(), getDimAttr().getInt()))) return failure();
  SmallVector<int64_t> expected(shapeOf(getSource()));
  expected.erase(expected.begin() + getDim());
  return verifyShape(*this, getResult(), expected);
}

Indexing ReduceOp::getIndexing(unsigned /*operand*/) {
  Indexing indexing = sameDims(getResult());
  indexing.insert(indexing.begin() + getDim(), {DimUse::Whole});
  return indexing;
}

}  // namespace warpsmith::fuse
