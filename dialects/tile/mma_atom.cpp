#include "dialects/tile/mma_atom.h"

#include "dialects/tile/mma_atom.attr-interface-defs.inc"

namespace warpsmith::tile {

Layout accumulatorLayout(int64_t warpgroups, int64_t columns) {
  return Layout({{Axis::Register, 2, 1},
                 {Axis::Lane, 4, 1},
                 {Axis::Lane, 8, 0},
                 {Axis::Register, 2, 0},
                 {Axis::Warp, warpgroups * kWarpgroupWarps, 0},
                 {Axis::Register, columns / 8, 1}});
}

Layout rowFragmentLayout(Type element, int64_t warps, int64_t depth) {
  const int64_t inWord = 32 / fuse::elementBits(element);
  return Layout({{Axis::Register, inWord, 1},
                 {Axis::Lane, 4, 1},
                 {Axis::Lane, 8, 0},
                 {Axis::Register, 2, 0},
                 {Axis::Warp, warps, 0},
                 {Axis::Register, depth / (4 * inWord), 1}});
}

LogicalResult verifyPlainOperands(function_ref<InFlightDiagnostic()> emitError, Type a, Type b) {
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  if ((isFp8(a) && isFp8(b)) || (a == b && isa<BFloat16Type, Float16Type>(a))) return success();
  return emitError() << "cannot multiply " << a << " by " << b;
}

int64_t plainDepth(Type element) { return 256 / fuse::elementBits(element); }

StringRef scaleName(Type scale) {
  if (scale.isF32()) return "f32";
  if (!fuse::isNarrowFloat(scale)) return scale.isF16() ? "f16" : "bf16";
  return isa<Float8E8M0FNUType>(scale) ? "ue8m0" : "ue4m3";
}

}  // namespace warpsmith::tile
