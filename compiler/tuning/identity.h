#pragma once

#include "dialects/fuse/ops.h"
#include "kernels_spec/json/json.h"

namespace warpsmith {

/// The op of the identity of a user's own IR.
inline constexpr StringLiteral kMlirOp = "mlir";

/// What a tuning file knows a kernel by: its spec entry with every default, but without its name. For a user's own IR
/// it is a digest of that, likewise without its name.
Json tuningIdentity(fuse::KernelOp kernel);

}  // namespace warpsmith
