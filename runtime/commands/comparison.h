#pragma once

#include <string>

#include "runtime/commands/host_tensor.h"

namespace warpsmith {

/// The default asks for equal values. A NaN matches only a NaN, and an infinity only itself.
struct Tolerance {
  /// An element is near when |actual - expected| <= absolute + relative * |expected|.
  double relative = 0;
  double absolute = 0;
  /// The share of finite elements that may fail to be near.
  double outliers = 0;
  /// If above 0, also bounds |actual - expected| / |expected| over all finite elements, in the Frobenius norm.
  double frobenius = 0;
};

struct Comparison {
  double maxAbsoluteError = 0;
  double frobeniusError = 0;
  /// Empty when the tensors agree. Otherwise it names the first element that does not.
  std::string failure;
};

/// Both are read as `expected`'s type.
Comparison compareTensors(const HostTensor& actual, const HostTensor& expected, const Tolerance& tolerance);

}  // namespace warpsmith
