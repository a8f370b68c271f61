// One kernel launch of a variant, decoded so that filling it in is a few loads.
#pragma once

#include <optional>
#include <vector>

#include "runtime/core/tensor_map.h"

namespace warpsmith {

/// Blocks along x, y and z.
using Grid = std::array<int64_t, 3>;

class Launch {
 public:
  /// Appends the expressions that it reads to `exprs`.
  Launch(const fb::Launch& stored, std::vector<int32_t>& exprs);

  uint32_t code() const { return code_; }
  Grid grid(const Frame& frame) const;
  bool isEmpty(const Frame& frame) const;
  absl::Status checkGrid(const Frame& frame) const;
  /// The address of a tensor whose map would have a stride of 0.
  std::optional<int64_t> broadcastTensor(const Frame& frame) const;
  absl::Status submit(const DeviceCode& code, Frame& frame, cu::Stream stream, bool allowPdl) const;

 private:
  struct TensorMapParameter {
    size_t index;
    TensorMapRecipe recipe;
  };

  uint32_t code_, threads_, cluster_, sharedBytes_;
  bool pdl_;
  std::array<int32_t, 3> gridExprs_{};
  /// 0 for a tensor map.
  std::vector<int32_t> parameterExprs_;
  std::vector<TensorMapParameter> tensorMaps_;
};

}  // namespace warpsmith
