#pragma once

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

/// Rows of codes, in matrices of `matrixRows`. A scale covers `blockRows` rows of a matrix by `blockK` columns.
struct ScaledRows {
  const Tensor* codes = nullptr;
  /// Null for 16-bit rows.
  const Tensor* scales = nullptr;
  int64_t matrixRows = 0;
  int64_t blockRows = 1;
  int64_t blockK = std::numeric_limits<int32_t>::max();
};

/// Each row of `a` times the rows of its group of `b`. A row whose group is -1 is undecided.
Tensor scaledProduct(const ScaledRows& a, const ScaledRows& b, std::span<const int64_t> groups, Shape shape);

}  // namespace warpsmith::reference
