// The verifiers and indexing of fuse.matmul and fuse.scaled_matmul.
#include "dialects/fuse/size_analysis.h"
#include "dialects/fuse/verifiers.h"

#include "dialects/fuse/product.op-interface-defs.inc"

namespace warpsmith::fuse {
namespace {

LogicalResult verifyPart(ProductOp op, StringRef name, Value value, ArrayRef<int64_t> leading,
                         ArrayRef<int64_t> trailing) {
  SmallVector<int64_t> expected(leading);
  llvm::append_range(expected, trailing);
  if (shapeOf(value) == ArrayRef(expected)) return success();
  return op.emitOpError() << "needs " << name << " to be "
                          << RankedTensorType::get(expected, getElementTypeOrSelf(value)) << ", not "
                          << value.getType();
}

LogicalResult verifyGrouping(ProductOp op) {
  const GroupLayout layout = op.getLayout();
  if ((layout == GroupLayout::Dense) == static_cast<bool>(op.getGrouping()))
    return op.emitOpError() << "takes `by` in every layout but dense";
  if (layout == GroupLayout::Dense) return success();
  const int64_t size = shapeOf(op.getB()).front() + (layout == GroupLayout::Offsets ? 1 : 0);
  return verifyPart(op, "`by`", op.getGrouping(), {}, layout == GroupLayout::Contiguous ? ShapedType::kDynamic : size);
}

LogicalResult verifyProduct(ProductOp op) {
  if ((op.getGrouping() && failed(verifyIsInput(op, op.getGrouping(), "`by`"))) ||
      (op.getExpectedRows() && failed(verifyIsInput(op, op.getExpectedRows(), "`expecting`"))))
    return failure();
  const ArrayRef<int64_t> weights = shapeOf(op.getB());
  const size_t rank = op.getLayout() == GroupLayout::Dense ? 2 : 3;
  if (weights.size() != rank || ShapedType::isDynamicShape(weights))
    return op.emitOpError() << "needs b to have " << rank << " static dimensions in the "
                            << stringifyGroupLayout(op.getLayout()) << " layout, not " << op.getB().getType();
  SmallVector<int64_t> rows(op.getLayout() == GroupLayout::Masked ? 1 : 0, weights.front());
  rows.push_back(ShapedType::kDynamic);
  return success(succeeded(verifyPart(op, "a", op.getA(), rows, weights.back())) &&
                 succeeded(verifyPart(op, "the product", op.getProduct(), rows, weights[rank - 2])) &&
                 succeeded(verifyGrouping(op)));
}

Indexing indexingOfFactor(Value value, bool isOfTokens) {
  if (isOfTokens) return sameDimsBut(value, rankOf(value) - 1, {DimUse::Whole});
  // Of the other operands, only the contiguous layout's group ids have rows.
  return dynamicDims(value).empty() ? Indexing(rankOf(value), {DimUse::Whole}) : sameDims(value);
}

}  // namespace

LogicalResult MatmulOp::verify() { return verifyProduct(*this); }

Indexing MatmulOp::getIndexing(unsigned operand) {
  return indexingOfFactor(getOperand(operand), operand == getAMutable().getOperandNumber());
}

LogicalResult ScaledMatmulOp::verify() {
  if (failed(verifyProduct(*this))) return failure();
  if (getBBlock()[0] < 1 || getBBlock()[1] < 1) return emitOpError() << "needs a block of at least 1 by 1";

  const ArrayRef<int64_t> weights = shapeOf(getB());
  const int64_t n = weights.drop_back().back();
  const int64_t k = weights.back();
  const int64_t stacked = getBStacked();
  if (n % stacked != 0) return emitOpError() << "cannot stack " << stacked << " equal matrices in " << n << " rows";
  if (stacked > 1 && !getBScale().hasOneUse())
    return emitOpError() << "must be the only user of stacked scales, whose shape is chosen at launch";
  auto blocks = [](int64_t size, int64_t block) { return llvm::divideCeilSigned(size, block); };
  return success(succeeded(verifyPart(*this, "a's scales", getAScale(), shapeOf(getA()).drop_back(),
                                      blocks(k, getABlockAttr().getInt()))) &&
                 succeeded(verifyPart(*this, "b's scales", getBScale(), weights.drop_back(2),
                                      {stacked * blocks(n / stacked, getBBlock()[0]), blocks(k, getBBlock()[1])})));
}

Indexing ScaledMatmulOp::getIndexing(unsigned operand) {
  return indexingOfFactor(getOperand(operand), operand == getAMutable().getOperandNumber() ||
                                                   operand == getAScaleMutable().getOperandNumber());
}

}  // namespace warpsmith::fuse
