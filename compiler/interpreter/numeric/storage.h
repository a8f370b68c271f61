// How a tensor's elements lie in a caller's memory.
#pragma once

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

/// Lowest bits first, with no gaps.
std::vector<uint8_t> packBits(const Tensor& tensor);

/// Four bytes of the last dimension to each i32. A short last word is filled with zeros.
Tensor packWords(const Tensor& bytes);

/// Flat, in tiles of 128 rows by 4 columns. Elements past the tensor's edges are `padding`.
Tensor swizzle128x4(const Tensor& scales, Number padding);

/// Each element's `radius`, rounded up.
std::vector<float> radii(const Tensor& tensor);

}  // namespace warpsmith::reference
