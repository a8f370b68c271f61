// Tensors in ordinary memory, as the commands read, write and compare them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// Compact and row-major. As in a signature, the last axis of a 4- or 6-bit type counts bytes.
struct HostTensor {
  fb::DType dtype = fb::DType::F32;
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;

  static HostTensor zeros(fb::DType dtype, std::vector<int64_t> shape);
  /// Every element's value, with 4- and 6-bit types unpacked (lowest bits first).
  std::vector<double> values() const;
};

using HostTensors = std::map<std::string, HostTensor>;

}  // namespace warpsmith
