// Chooses the sizes at which a kernel is verified.
#pragma once

#include "compiler/interpreter/interpreter.h"

namespace warpsmith {

/// One row, a few, and enough for several blocks. Empty when the kernel is too large to interpret.
std::vector<reference::Sizes> sizesToTry(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, uint64_t seed);

/// For each size that may be the length of a loop, a case in which it alone is large.
std::vector<reference::Sizes> wideSizes(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis);

/// The combinations of `values` that are not too large to run, cheapest first.
std::vector<reference::Sizes> sizesFrom(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis,
                                        ArrayRef<int64_t> values);

/// Such as "T=37 H=4".
std::string labelOf(fuse::KernelOp kernel, const reference::Sizes& sizes);

}  // namespace warpsmith
