#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// What the pass canonicalize-kernels does, for those who plan a kernel outside the pipeline.
void canonicalize(fuse::KernelOp kernel);

/// Erases the ops that nothing uses.
void eraseDeadOps(fuse::KernelOp kernel);

}  // namespace warpsmith
