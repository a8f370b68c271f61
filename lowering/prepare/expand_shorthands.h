#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// A loop or a strided slice. The schedules know neither.
bool isShorthand(Operation* op);

/// Unrolls loops, and writes strided slices as reshapes and slices.
void expandShorthands(fuse::KernelOp kernel);

}  // namespace warpsmith
