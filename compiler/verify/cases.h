// Draws a kernel's inputs, and asks the reference interpreter for the outputs.
#pragma once

#include "compiler/interpreter/interpreter.h"
#include "runtime/commands/check.h"

namespace warpsmith {

struct CaseOptions {
  uint64_t seed = 0;
  /// Mixes in zeros, extremes, subnormals, infinities and NaN.
  bool specialValues = false;
};

/// With `withOptionalInputs` off, those that have a default are left out.
FailureOr<CheckCase> makeCase(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const reference::Sizes& sizes,
                              bool withOptionalInputs, const CaseOptions& options);

}  // namespace warpsmith
