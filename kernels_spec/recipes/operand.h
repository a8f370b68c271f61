// The description of a block-quantised tensor, which every op that reads or writes one shares.
#pragma once

#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// Declares `{"type", "block": [rows, k], "scale", "scale_layout"}`.
Key operandKey(std::string name, std::string doc);

/// The same for an operand of a product, which may also be 16-bit and unscaled, or u4 with `zero_point`.
Key factorKey(std::string name, std::string doc);

struct Operand {
  /// From `entry.object(name)`.
  explicit Operand(const Entry& description);

  /// Only ue4m3 has so little range that a tensor needs one more scale, as in NVFP4.
  [[nodiscard]] bool hasGlobalScale() const;

  /// One scale, which is given, covers all of a batch.
  [[nodiscard]] bool isPerTensor() const { return blockRows > 1; }
  /// The one spelling of that: an f32 scale for a block that covers any batch and any row.
  [[nodiscard]] bool hasStaticScale() const {
    return blockRows >= kWholeBatch && blockK >= kWholeBatch && scale.isF32();
  }

  static constexpr int64_t kWholeBatch = 65536;

  mlir::Type type;
  int64_t blockRows = 1;
  int64_t blockK = 0;
  /// Null if it is unscaled.
  mlir::Type scale;
  bool hasZeroPoint = false;
  /// "strided", "packed_i32" or "swizzled_128x4".
  std::string scaleLayout;
};

}  // namespace warpsmith
