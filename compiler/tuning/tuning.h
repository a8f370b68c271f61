// The compiler's two ends of tuning. Between them, `warpsmith tune` times the candidates. See docs/tuning.md.
#pragma once

#include "lowering/target.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

/// Replaces the kernels by a bundle's worth of candidates: each kernel that can be tuned as it is, and then with every
/// other schedule worth trying. The `spec` of each says what `tune` needs to know.
LogicalResult replaceByCandidates(ModuleOp kernels, const Target& target);

/// Gives the kernels that a tuning file has entries for their `tuned` attribute. Warns if there is none.
LogicalResult applyTuningFile(ModuleOp kernels, StringAttr path, ArrayRef<Target> targets);

}  // namespace warpsmith
