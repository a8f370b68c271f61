// Verifiers, indexing and folders of the ops that put a tensor's elements in another order.
#include "dialects/fuse/verifiers.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith::fuse {

LogicalResult TransposeOp::verify() {
  const auto own = llvm::to_vector(llvm::seq(rankOf(getSource())));
  if (!std::ranges::is_permutation(getDims(), own))
    return emitOpError() << "needs `dims` to list each of the " << own.size() << " dimensions of "
                         << getSource().getType() << " once";
  return verifyShape(*this, getResult(), applyPermutation(shapeOf(getSource()), getDims()));
}

Indexing TransposeOp::getIndexing(unsigned /*operand*/) {
  return llvm::map_to_vector<4>(invertPermutationVector(getDims()),
                                [](int64_t dim) { return DimUse{DimUse::Same, dim}; });
}

OpFoldResult TransposeOp::fold(FoldAdaptor /*adaptor*/) {
  auto inner = getSource().getDefiningOp<TransposeOp>();
  if (!inner) return isIdentityPermutation(getDims()) ? getSource() : Value();
  setDims(applyPermutation(inner.getDims(), getDims()));
  getSourceMutable().set(inner.getSource());
  return getResult();
}

LogicalResult StridedSliceOp::verify() {
  const int64_t dim = getDimAttr().getInt();
  const int64_t offset = getOffsetAttr().getInt();
  const int64_t step = getStepAttr().getInt();
  if (failed(verifyResized(*this, getSource(), getResult(), dim))) return failure();
  const int64_t size = shapeOf(getSource())[dim];
  const int64_t count = getType().getDimSize(dim);
  if (offset >= 0 && offset < size && count - 1 <= (size - 1 - offset) / step) return success();
  return emitOpError() << "takes " << count << " elements from " << offset << " in steps of " << step
                       << ", but dimension " << dim << " has " << size;
}

Indexing StridedSliceOp::getIndexing(unsigned /*operand*/) {
  return sameDimsBut(getSource(), getDimAttr().getInt(), {DimUse::Whole, getDimAttr().getInt()});
}

}  // namespace warpsmith::fuse
