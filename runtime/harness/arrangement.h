// How a call is made: where its tensors lie, and what steers its launches. None of it may make a result wrong.
#pragma once

#include <map>
#include <string>

#include "runtime/core/kernel.h"
#include "runtime/harness/spacing.h"

namespace warpsmith {

/// Arguments go by their index in the signature.
struct Arrangement {
  Spacing usual = Spacing::Compact;
  std::map<size_t, Spacing> exceptions;
  /// Outputs, each with the input whose memory it takes. The two must have one spacing.
  std::map<size_t, size_t> inPlace;
  bool withOptionalOutputs = true;
  /// 0 is every multiprocessor.
  uint32_t smLimit = 0;
  ForcedOptions forced;

  Spacing spacingOf(size_t argument) const;
  /// The end of a sentence about a call, such as ", with x transposed". Empty for a plain call.
  std::string describe(const Kernel& kernel) const;
};

bool isOptionalOutput(const Argument& argument);

/// Pairs each output that starts with the contents of an input that it may overwrite with that input.
std::map<size_t, size_t> pairsInPlace(const Signature& signature, const HostTensors& tensors);

}  // namespace warpsmith
