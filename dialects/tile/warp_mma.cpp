#include "dialects/tile/warp_mma.h"

namespace warpsmith::tile {
namespace {

LogicalResult verifyOperand(WarpMmaOp op, MmaSide side, Value codes, Value scales) {
  const int64_t rows = op.getType().getDimSize(side == MmaSide::A ? 0 : 1);
  const Layout layout = fragmentLayout(side, layoutOf(op.getResult()).count(Axis::Warp), rows);
  const Type word = IntegerType::get(op.getContext(), 32);
  const Type wantedCodes = withLayout(RankedTensorType::get({rows, 2 * kHalfFragmentWords}, word), layout);
  const Type wantedScales = withLayout(RankedTensorType::get({rows}, word), layout.keep(0));
  const StringRef name = side == MmaSide::A ? "a" : "b";
  if (codes.getType() != wantedCodes)
    return op.emitOpError() << "needs " << name << " to be " << wantedCodes << ", not " << codes.getType();
  if (scales.getType() != wantedScales)
    return op.emitOpError() << "needs " << name << "'s scales to be " << wantedScales << ", not " << scales.getType();
  return success();
}

LogicalResult verifyFormat(WarpMmaOp op) {
  const WarpMmaFormat format = WarpMmaFormat::of(op);
  const auto isCode =
      llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type, Float6E3M2FNType, Float6E2M3FNType, Float4E2M1FNType>;
  const bool takesScale =
      isa<Float8E8M0FNUType>(format.scale) || (format.takesNibbles() && isa<Float8E4M3FNType>(format.scale));
  if (isCode(format.a) && isCode(format.b) && takesScale) return success();
  return op.emitOpError() << "cannot multiply " << format.a << " by " << format.b << " with scales of " << format.scale;
}

}  // namespace

StringRef scaleName(Type scale) {
  if (scale.isF32()) return "f32";
  return isa<Float8E8M0FNUType>(scale) ? "ue8m0" : "ue4m3";
}

Layout fragmentLayout(MmaSide side, int64_t warps, int64_t rows, int64_t halves) {
  SmallVector<Factor> factors = {{Axis::Lane, kHalfFragmentWords, 1}, {Axis::Lane, 8, 0}};
  if (side == MmaSide::A)
    factors.append({{Axis::Register, 2, 0}, {Axis::Warp, warps, 0}, {Axis::Register, halves, 1}});
  else
    factors.append({{Axis::Register, halves, 1}, {Axis::Register, rows / 8, 0}, {Axis::Warp, warps, Factor::kCopy}});
  return Layout(factors);
}

LogicalResult WarpMmaOp::verify() {
  const RankedTensorType product = getType();
  if (product.getRank() != 2 || product.getDimSize(0) % kWarpgroupRows != 0 || product.getDimSize(1) % 8 != 0)
    return emitOpError() << "gives 64 rows a warpgroup by a multiple of 8 columns, not " << product;
  if (failed(verifyAccumulator(*this, product))) return failure();
  return success(succeeded(verifyFormat(*this)) && succeeded(verifyOperand(*this, MmaSide::A, getA(), getAScales())) &&
                 succeeded(verifyOperand(*this, MmaSide::B, getB(), getBScales())));
}

}  // namespace warpsmith::tile
