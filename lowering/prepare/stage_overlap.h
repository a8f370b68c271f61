#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// Records what a stage may do while the stage before it still runs: read the inputs that this does not write, and
/// start on the groups or the columns that it has finished.
void overlapStages(fuse::KernelOp chain, fuse::KernelOp before, fuse::KernelOp stage);

}  // namespace warpsmith
