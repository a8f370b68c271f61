// How a checkpoint stores its weights, read from the descriptions that quantisers write.
#pragma once

#include "kernels_spec/json/json.h"

namespace warpsmith {

struct WeightFormat {
  /// Such as "FP8 with f32 scales per 128 x 128".
  std::string description;
  /// The operand descriptions of a `scaled_gemm`. Null unless the weights are block-scaled.
  Json activations;
  Json weights;

  bool blockScaled() const { return !weights.is(Json::Kind::Null); }
};

/// From a `quantization_config`, or the `quantization` of an hf_quant_config.json. `fp8Scale` is the type in which the
/// family stores the scales of block FP8.
WeightFormat readWeightFormat(const Json& quantization, llvm::StringRef fp8Scale);

}  // namespace warpsmith
