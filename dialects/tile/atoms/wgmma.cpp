// Hopper's wgmma.
#include "dialects/fuse/builder.h"
#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {
namespace {

constexpr int64_t kMostColumns = 256;

RankedTensorType contentsOf(Value operand) {
  auto buffer = dyn_cast<BufferType>(operand.getType());
  return buffer ? buffer.getContents() : cast<RankedTensorType>(operand.getType());
}

LogicalResult verifyOperand(MmaOp op, Value operand, ArrayRef<int64_t> origin, int64_t rows) {
  const RankedTensorType contents = contentsOf(operand);
  auto buffer = dyn_cast<BufferType>(operand.getType());
  const int64_t step = op.getAtom().getDepth();
  if (contents.getRank() != 2 || (buffer && buffer.getSwizzle() == 0))
    return op.emitOpError() << "needs a matrix in registers or a swizzled buffer, not " << operand.getType();
  if (origin[0] % 8 != 0 || origin[1] % step != 0 || op.getDepth() % step != 0)
    return op.emitOpError() << "takes " << contents << " in steps of 8 rows and " << step << " columns";
  return verifyInside(op, contents, origin, {rows, op.getDepthAttr().getInt()});
}

}  // namespace

LogicalResult WgmmaAttr::verify(function_ref<InFlightDiagnostic()> emitError, Type a, Type b) {
  return verifyPlainOperands(emitError, a, b);
}

MmaMemory WgmmaAttr::getMemory(MmaSide /*side*/) const { return MmaMemory::Shared; }
int64_t WgmmaAttr::getDepth() const { return plainDepth(getA()); }
bool WgmmaAttr::isAsync() const { return true; }

Layout WgmmaAttr::getFragmentLayout(MmaSide /*side*/, int64_t warps, int64_t /*rows*/, int64_t depth) const {
  return rowFragmentLayout(getA(), warps, depth);
}

Value WgmmaAttr::issue(fuse::Builder& builder, RankedTensorType product, const MmaOperand& lhs, const MmaOperand& rhs,
                       Value addend, int64_t depth) const {
  return MmaOp::create(builder, builder.getType<InFlightType>(product), lhs.codes, rhs.codes, addend,
                       ArrayRef<int64_t>{lhs.row, lhs.k}, ArrayRef<int64_t>{rhs.row, rhs.k}, depth);
}

Value WgmmaAttr::wait(fuse::Builder& builder, Value issued) const {
  return MmaWaitOp::create(builder, cast<InFlightType>(issued.getType()).getTile(), issued);
}

WgmmaAttr MmaOp::getAtom() {
  return WgmmaAttr::get(getContext(), contentsOf(getA()).getElementType(), contentsOf(getB()).getElementType());
}

LogicalResult MmaOp::verify() {
  if (!(*this)->hasOneUse() || !isa<MmaWaitOp>(*(*this)->user_begin()) ||
      (*this)->user_begin()->getBlock() != (*this)->getBlock())
    return emitOpError() << "needs one tile.mma_wait in the same block, and no other use while it is in flight";
  const RankedTensorType product = getType().getTile();
  if (product.getRank() != 2 || !product.hasStaticShape() || product.getDimSize(0) % kWarpgroupRows != 0 ||
      product.getDimSize(1) % 8 != 0 || product.getDimSize(1) > kMostColumns)
    return emitOpError() << "gives 64 rows a warpgroup by a multiple of 8 columns up to 256, not " << product;
  if (failed(verifyAccumulator(*this, product))) return failure();

  const Type a = contentsOf(getA()).getElementType();
  if (failed(WgmmaAttr::verify([&] { return emitOpError(); }, a, contentsOf(getB()).getElementType())))
    return failure();
  const Layout layout =
      rowFragmentLayout(a, product.getDimSize(0) / kWarpgroupRows * kWarpgroupWarps, getAtom().getDepth());
  if (!isa<BufferType>(getA().getType()) && layoutOf(getA()).threadDigits() != layout.threadDigits())
    return emitOpError() << "needs an `a` in registers to have its threads placed as the atom's fragments have";
  return success(succeeded(verifyOperand(*this, getA(), getAOrigin(), product.getDimSize(0))) &&
                 succeeded(verifyOperand(*this, getB(), getBOrigin(), product.getDimSize(1))));
}

}  // namespace warpsmith::tile
