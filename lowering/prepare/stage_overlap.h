#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// Records what a stage may do while the stage before it still runs: read the inputs that this does not write, and
/// start on the groups or the columns that it has finished.
void overlapStages(fuse::KernelOp chain, fuse::KernelOp before, fuse::KernelOp stage);

/// Lets a product load its weights while the product two stages before it drains, if what it reads early is not that
/// one's to write. `overlapStages` must have seen both pairs.
void overlapProducts(fuse::KernelOp first, fuse::KernelOp between, fuse::KernelOp second);

}  // namespace warpsmith
