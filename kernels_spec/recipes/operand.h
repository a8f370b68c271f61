// The description of a block-quantised tensor, which every op that reads or writes one shares.
#pragma once

#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// Declares `{"type", "block": [rows, k], "scale", "scale_layout"}`.
Key operandKey(std::string name, std::string doc);

struct Operand {
  /// From `entry.object(name)`.
  explicit Operand(const Entry& description);

  /// Only ue4m3 has so little range that a tensor needs one more scale, as in NVFP4.
  [[nodiscard]] bool hasGlobalScale() const;

  mlir::Type type;
  int64_t blockRows;
  int64_t blockK;
  mlir::Type scale;
  /// "strided", "packed_i32" or "swizzled_128x4".
  std::string scaleLayout;
};

}  // namespace warpsmith
