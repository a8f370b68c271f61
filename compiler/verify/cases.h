// Draws a kernel's inputs, and asks the reference interpreter for the outputs.
#pragma once

#include "compiler/interpreter/interpreter.h"
#include "runtime/harness/check_case.h"

namespace warpsmith {

struct CaseOptions {
  uint64_t seed = 0;
  /// Mixes in zeros, extremes, subnormals, infinities and NaN.
  bool specialValues = false;
};

struct CaseSpec {
  reference::Sizes sizes;
  /// Without them, the inputs that have a default are left out.
  bool withOptionalInputs = true;
  /// See `plantExtremeScales`.
  bool withExtremeScales = false;
};

/// Draws again, a few times, while the interpreter can say nothing about some output.
FailureOr<CheckCase> makeCase(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const CaseSpec& spec,
                              const CaseOptions& options);

/// One rank's tensors for such a case, with no bytes.
HostTensors shapesOf(ArrayRef<fuse::Port> ports, const fuse::SizeAnalysis& analysis, const CaseSpec& spec);

}  // namespace warpsmith
