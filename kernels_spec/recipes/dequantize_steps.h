// Weights under 16-bit activations, as the ops that turn their codes into such numbers.
#pragma once

#include "kernels_spec/recipes/matmul_steps.h"

namespace warpsmith {

struct Dequantized {
  Value values;
  /// They are the weights over this, so that the largest scale cannot make them overflow.
  double headroom = 1;
};

Dequantized dequantize(fuse::Builder& builder, const ScaledInput& weights, Type half);

}  // namespace warpsmith
