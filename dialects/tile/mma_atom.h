// MMA atoms. mma_atom.td has the interface.
#pragma once

#include "dialects/tile/ops.h"

namespace warpsmith::fuse {
class Builder;
}  // namespace warpsmith::fuse

namespace warpsmith::tile {

inline constexpr int64_t kWarpgroupWarps = 4;
inline constexpr int64_t kWarpgroupThreads = kWarpgroupWarps * kLanes;
/// The rows of a product that one warpgroup holds.
inline constexpr int64_t kWarpgroupRows = 64;

inline constexpr int64_t kScalesInWord = 4;
/// The rows whose scales one tcgen05.cp moves.
inline constexpr int64_t kScaleBlockRows = 128;

/// A has the product's rows, and B its columns.
enum class MmaSide : uint8_t { A, B };
enum class MmaMemory : uint8_t { Shared, Registers };

/// The codes of `rows` rows of a buffer from (`row`, `k`) on, as `warps` warps hold them.
struct MmaFragment {
  MmaSide side;
  Value buffer;
  int64_t warps, rows, row, k;
};

/// A buffer or a fragment, from (`row`, `k`) on. Null scales are 1.
struct MmaOperand {
  Value codes, scales;
  int64_t row = 0, k = 0;
};

/// How wgmma and mma.sync hold a product. An `a` in registers has its threads placed likewise.
Layout accumulatorLayout(int64_t warpgroups, int64_t columns);

/// How both hold `depth` k of an A in registers: each lane of a quad has one word of every 16 bytes.
Layout rowFragmentLayout(Type element, int64_t warps, int64_t depth);

/// What wgmma and the mma.sync without scales both multiply: FP8 by FP8, or one 16-bit type by itself.
LogicalResult verifyPlainOperands(function_ref<InFlightDiagnostic()> emitError, Type a, Type b);
/// Both take 32 bytes of k at a time.
int64_t plainDepth(Type element);

/// As PTX and specs spell it, such as "ue8m0".
StringRef scaleName(Type scale);

}  // namespace warpsmith::tile

#include "dialects/tile/mma_atom.attr-interface-decls.inc"
