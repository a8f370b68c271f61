// One kernel launch of a variant, decoded so that filling it in is a few loads.
#pragma once

#include <vector>

#include "runtime/core/frame.h"
#include "runtime/driver/calls.h"
#include "runtime/schema/bundle_generated.h"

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
  absl::Status submit(const cu::Driver& driver, cu::Function function, Frame& frame, cu::Stream stream,
                      bool allowPdl) const;

 private:
  struct TensorMapRecipe {
    size_t parameter;
    int32_t addressExpr;
    uint32_t rank;
    std::array<int32_t, kMaxTensorMapRank> sizeExprs{}, strideExprs{};
    std::array<uint32_t, kMaxTensorMapRank> box{};
    cu::TensorMapType type;
    cu::TensorMapSwizzle swizzle;
    cu::TensorMapL2Promotion promotion;

    TensorMapRecipe(const fb::TensorMap& stored, size_t parameter, std::vector<int32_t>& exprs);
    absl::Status encode(const cu::Driver& driver, const Frame& frame, cu::TensorMap& map) const;
  };

  uint32_t code_, threads_, cluster_, sharedBytes_;
  bool pdl_;
  std::array<int32_t, 3> gridExprs_{};
  /// 0 for a tensor map.
  std::vector<int32_t> parameterExprs_;
  std::vector<TensorMapRecipe> tensorMaps_;
};

}  // namespace warpsmith
