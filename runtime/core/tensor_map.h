// How a launch makes one of its tensor maps from the values of a call.
#pragma once

#include <vector>

#include "runtime/core/device_code.h"
#include "runtime/core/frame.h"

namespace warpsmith {

class TensorMapRecipe {
 public:
  /// Appends the expressions that it reads to `exprs`.
  TensorMapRecipe(const fb::TensorMap& stored, std::vector<int32_t>& exprs);

  int64_t address(const Frame& frame) const { return frame.values[addressExpr_]; }
  /// Whether an axis has the stride 0, which that of an axis of size 1 never is.
  bool broadcasts(const Frame& frame) const;
  absl::Status encode(const DeviceCode& code, const Frame& frame, cu::TensorMap& map) const;

 private:
  int32_t addressExpr_, boxRowsExpr_;
  uint32_t rank_, elementBytes_;
  std::array<int32_t, kMaxTensorMapRank> sizeExprs_{}, strideExprs_{};
  std::array<uint32_t, kMaxTensorMapRank> box_{};
  cu::TensorMapSwizzle swizzle_;
  cu::TensorMapL2Promotion promotion_;
};

}  // namespace warpsmith
