// How a checkpoint stores the weights of one module.
#pragma once

#include "kernels_spec/json/json.h"

namespace warpsmith {

/// A block of so many covers a whole side of any matrix.
inline constexpr int64_t kWholeSide = 65536;

struct BlockShape {
  int64_t rows = 1, k = kWholeSide;

  bool operator==(const BlockShape&) const = default;
};

struct WeightFormat {
  /// How the codes lie in the files. `Rows` is as the kernels read them.
  enum class Packing : uint8_t { Rows, Int32, Awq, Gptq, GptqV2 };

  static WeightFormat unquantised() { return {.description = "not quantised", .name = "plain"}; }
  static WeightFormat unserved(std::string why) { return {.description = std::move(why)}; }
  static WeightFormat fp8(BlockShape block, llvm::StringRef scale = "f32");
  static WeightFormat mxfp8();
  static WeightFormat mxfp4();
  static WeightFormat nvfp4();
  /// Its scales have the model's type.
  static WeightFormat int4(int64_t group, bool hasZeroPoints, Packing packing);

  /// The same weights, for a checkpoint that quantises its activations so.
  [[nodiscard]] WeightFormat under(llvm::StringRef activationType, BlockShape activationBlock,
                                   llvm::StringRef activationScale) const;
  [[nodiscard]] WeightFormat underItsLike() const { return under(type, {1, block.k}, scale); }

  bool operator==(const WeightFormat&) const = default;
  [[nodiscard]] bool isServed() const { return !name.empty(); }
  [[nodiscard]] bool isQuantised() const { return !type.empty(); }

  /// Such as "FP8 with f32 scales per 128 x 128", or why no kernel reads it.
  std::string description;
  /// Tells the kernels for this format from those for another in the same model.
  std::string name;
  /// Of the codes and of the scales, as a spec has them. Empty stands for the model's type.
  std::string type, scale;
  BlockShape block;
  bool hasZeroPoints = false;
  /// A value is code x block scale / global scale, as compressed-tensors has it.
  bool hasReciprocalGlobalScales = false;
  Packing packing = Packing::Rows;
  /// An operand of a spec, or null for 16-bit activations.
  Json activations;
};

Json operandOf(llvm::StringRef type, BlockShape block, llvm::StringRef scale);

}  // namespace warpsmith
