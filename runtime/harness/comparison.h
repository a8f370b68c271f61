#pragma once

#include <string>

#include "runtime/harness/host_tensor.h"

namespace warpsmith {

struct Comparison {
  double maxAbsoluteError = 0;
  double frobeniusError = 0;
  /// The share of elements for which any value would have passed. They are left out of the errors.
  double uncheckedShare = 0;
  /// Empty when the tensors agree. Otherwise it names the first element that does not.
  std::string failure;
};

/// Both are read as `expected`'s type. `bounds` says how far each of `expected.values()` may be off. A NaN matches only
/// a NaN, and an infinity only itself, except under an infinite bound, which lets anything pass.
Comparison compareTensors(const HostTensor& actual, const HostTensor& expected, const HostTensor& bounds);

}  // namespace warpsmith
