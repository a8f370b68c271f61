// The operands of tile.warp_mma, the block-scaled mma.sync of SM120.
#pragma once

#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {

/// A row of either operand is two halves of this many words. Each lane of a quad has one word of each.
inline constexpr int64_t kHalfFragmentWords = 4;

enum class MmaSide : uint8_t { A, B };

/// The types that one instruction multiplies.
struct WarpMmaFormat {
  static WarpMmaFormat of(WarpMmaOp op) { return {op.getAType(), op.getBType(), op.getScaleType()}; }

  /// The codes stay packed, two to a byte. Otherwise each has a byte.
  [[nodiscard]] bool takesNibbles() const { return isa<Float4E2M1FNType>(a) && isa<Float4E2M1FNType>(b); }
  /// The k of one instruction, and of one scale.
  [[nodiscard]] int64_t depth() const { return takesNibbles() ? 64 : 32; }
  [[nodiscard]] int64_t scaleDepth() const { return isa<Float8E8M0FNUType>(scale) ? 32 : 16; }
  [[nodiscard]] int64_t scaleCount() const { return depth() / scaleDepth(); }

  Type a, b, scale;
};

/// As PTX and specs spell it, such as "ue8m0".
StringRef scaleName(Type scale);

/// How a team's warps hold one or both `halves` of `rows` rows of an operand. They share out the rows of A, 16 each,
/// and all hold the whole of B.
Layout fragmentLayout(MmaSide side, int64_t warps, int64_t rows, int64_t halves = 2);

}  // namespace warpsmith::tile
