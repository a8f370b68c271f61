// Decides which cases a kernel gets.
#pragma once

#include "compiler/verify/cases.h"

namespace warpsmith {

/// The usual sizes, the wide ones, and then the cheapest that reach each launch of `compiled` which those do not. Empty
/// when the kernel is too large to interpret.
std::vector<CaseSpec> listCases(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Kernel& compiled,
                                uint64_t seed);

}  // namespace warpsmith
