#pragma once

#include "lowering/threads/emitter.h"

namespace warpsmith {

/// The registers of one block-scaled mma.sync, as PTX orders them.
struct WarpMmaOperands {
  ArrayRef<Value> a, b, addend;
  /// Row r's are read from lane 4 (r % 8) + r / 8, and column n's from lane 4 n.
  Value aScales, bScales;
};

/// The instruction's four results, from the plain FP8 mma.sync of older GPUs. It is slow, and serves to test the code
/// around the instruction on them.
Registers emulateWarpMma(ThreadEmitter& emitter, tile::WarpMmaAttr atom, const WarpMmaOperands& operands);

}  // namespace warpsmith
