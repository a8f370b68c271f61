#pragma once

#include "dialects/fuse/builder.h"

namespace warpsmith {

/// By Horner's rule, in f32. The lowest power comes first.
inline Value polynomial(fuse::Builder& b, Value x, ArrayRef<double> coefficients) {
  Value sum = b.f32(coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back())) sum = b.fma(sum, x, coefficient);
  return sum;
}

}  // namespace warpsmith
