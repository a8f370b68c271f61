// Folders. Each keeps every bit of every element but for the payload of a NaN.
#include "dialects/fuse/ops.h"

namespace warpsmith::fuse {
namespace {

OpFoldResult sourceIfUnchanged(Operation* op) {
  return op->getOperand(0).getType() == op->getResult(0).getType() ? op->getOperand(0) : Value();
}

}  // namespace

Value valueBeforeWidening(Value wide, Type element) {
  auto widened = wide.getDefiningOp<ConvertOp>();
  const bool returns = widened && getElementTypeOrSelf(wide).isF32() && elementBits(element) == 16 &&
                       getElementTypeOrSelf(widened.getSource()) == element;
  return returns ? widened.getSource() : Value();
}

OpFoldResult ConvertOp::fold(FoldAdaptor /*adaptor*/) {
  if (const Value original = valueBeforeWidening(getSource(), getElementTypeOrSelf(getType()))) return original;
  // A narrow float's infinity saturates, even on the way to its own type.
  return isNarrowFloat(getType()) ? OpFoldResult() : sourceIfUnchanged(*this);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor /*adaptor*/) {
  auto inner = getSource().getDefiningOp<BroadcastOp>();
  if (!inner) return sourceIfUnchanged(*this);
  setDims(llvm::map_to_vector(inner.getDims(), [&](int64_t dim) { return getDims()[dim]; }));
  getSourceMutable().set(inner.getSource());
  return getResult();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor /*adaptor*/) {
  auto inner = getSource().getDefiningOp<ReshapeOp>();
  if (!inner) return sourceIfUnchanged(*this);
  getSourceMutable().set(inner.getSource());
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor /*adaptor*/) {
  Operation* inner = getSource().getDefiningOp();
  const std::optional<MovedDim> moved = inner ? movedDimOf(inner) : std::nullopt;
  if (!moved || moved->use.kind != DimUse::Offset || moved->dim != getDimAttr().getInt())
    return sourceIfUnchanged(*this);
  // A range within one operand of a slice, pad or concat is a slice of that operand.
  for (OpOperand& part : inner->getOpOperands()) {
    const int64_t offset = getOffsetAttr().getInt() + indexingOf(part)[moved->dim].offset;
    if (offset < 0 || offset + getType().getDimSize(moved->dim) > shapeOf(part.get())[moved->dim]) continue;
    setOffset(offset);
    getSourceMutable().set(part.get());
    return getResult();
  }
  return sourceIfUnchanged(*this);
}

OpFoldResult PadOp::fold(FoldAdaptor /*adaptor*/) { return sourceIfUnchanged(*this); }

}  // namespace warpsmith::fuse
