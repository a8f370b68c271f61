// The mma.sync of Ampere and Ada, which later targets have too.
#include "dialects/fuse/builder.h"
#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {
namespace {

RankedTensorType fragmentType(MmaSyncAttr atom, MmaSide side, int64_t warps, int64_t rows) {
  return withLayout(RankedTensorType::get({rows, atom.getDepth()}, atom.getElement(side)),
                    atom.getFragmentLayout(side, warps, rows, atom.getDepth()));
}

}  // namespace

LogicalResult MmaSyncAttr::verify(function_ref<InFlightDiagnostic()> emitError, Type a, Type b) {
  return verifyPlainOperands(emitError, a, b);
}

MmaMemory MmaSyncAttr::getMemory(MmaSide /*side*/) const { return MmaMemory::Registers; }
int64_t MmaSyncAttr::getDepth() const { return plainDepth(getA()); }
bool MmaSyncAttr::isAsync() const { return false; }

/// The warps share out the rows of A, 16 each, and all hold the whole of B.
Layout MmaSyncAttr::getFragmentLayout(MmaSide side, int64_t warps, int64_t rows, int64_t depth) const {
  if (side == MmaSide::A) return rowFragmentLayout(getA(), warps, depth);
  const int64_t inWord = 32 / fuse::elementBits(getB());
  return Layout({{Axis::Register, inWord, 1},
                 {Axis::Lane, 4, 1},
                 {Axis::Lane, 8, 0},
                 {Axis::Register, depth / (4 * inWord), 1},
                 {Axis::Register, rows / 8, 0},
                 {Axis::Warp, warps, Factor::kCopy}});
}

Value MmaSyncAttr::readFragment(fuse::Builder& builder, const MmaFragment& fragment) const {
  return ReadOp::create(builder, fragmentType(*this, fragment.side, fragment.warps, fragment.rows), fragment.buffer,
                        ArrayRef<int64_t>{fragment.row, fragment.k});
}

Value MmaSyncAttr::issue(fuse::Builder& builder, RankedTensorType product, const MmaOperand& lhs, const MmaOperand& rhs,
                         Value addend, int64_t /*depth*/) const {
  return MmaSyncOp::create(builder, product, lhs.codes, rhs.codes, addend ? addend : builder.as(0.0, product));
}

LogicalResult MmaSyncOp::verify() {
  const RankedTensorType product = getType();
  if (product.getRank() != 2 || product.getDimSize(0) % kWarpgroupRows != 0 || product.getDimSize(1) % 8 != 0)
    return emitOpError() << "gives 64 rows a warpgroup by a multiple of 8 columns, not " << product;
  if (failed(verifyAccumulator(*this, product)) ||
      failed(MmaSyncAttr::verify([&] { return emitOpError(); }, getA().getType().getElementType(),
                                 getB().getType().getElementType())))
    return failure();
  for (const auto [dim, side] : llvm::enumerate(std::array{MmaSide::A, MmaSide::B})) {
    const Type wanted = fragmentType(getAtom(), side, layoutOf(getResult()).count(Axis::Warp), product.getDimSize(dim));
    if (getOperand(dim).getType() != wanted)
      return emitOpError() << "needs " << (side == MmaSide::A ? "a" : "b") << " to be " << wanted;
  }
  return success();
}

}  // namespace warpsmith::tile
