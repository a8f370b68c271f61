#pragma once

#include "lowering/threads/emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {

/// Emits an exact f32 division, if many of a thread's elements share each divisor.
bool emitSharedDivision(ThreadEmitter& emitter, arith::DivFOp op);

}  // namespace warpsmith
