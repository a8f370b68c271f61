#include "kernels_spec/models/quantization/weight_format.h"

#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {

Json operandOf(llvm::StringRef type, BlockShape block, llvm::StringRef scale) {
  return Json::object({{"type", type}, {"block", Json::list({block.rows, block.k})}, {"scale", scale}});
}

WeightFormat WeightFormat::fp8(BlockShape block, llvm::StringRef scale) {
  std::string description = llvm::formatv("FP8 with {0} scales per {1} x {2}", scale, block.rows, block.k);
  if (block.k >= kWholeSide && (block.rows == 1 || block.rows >= kWholeSide))
    description = std::string("FP8 with one scale per ") + (block.rows == 1 ? "channel" : "tensor");
  return {description, "fp8", "e4m3", scale.str(), block};
}

WeightFormat WeightFormat::mxfp8() { return {"MXFP8", "mxfp8", "e4m3", "ue8m0", {1, 32}}; }
WeightFormat WeightFormat::mxfp4() { return {"MXFP4", "mxfp4", "e2m1", "ue8m0", {1, 32}}; }
WeightFormat WeightFormat::nvfp4() { return {"NVFP4", "nvfp4", "e2m1", "ue4m3", {1, 16}}; }

WeightFormat WeightFormat::int4(int64_t group, bool hasZeroPoints, Packing packing) {
  return {.description = (group >= kWholeSide ? "INT4 per channel" : "INT4 in groups of " + std::to_string(group)) +
                         (hasZeroPoints ? " with zero points" : ""),
          .name = "int4",
          .type = "u4",
          .block = {1, group},
          .hasZeroPoints = hasZeroPoints,
          .packing = packing};
}

WeightFormat WeightFormat::under(llvm::StringRef activationType, BlockShape activationBlock,
                                 llvm::StringRef activationScale) const {
  WeightFormat format = *this;
  format.activations = operandOf(activationType, activationBlock, activationScale);
  return format;
}

}  // namespace warpsmith
