// What a checkpoint's quantiser did to each module. Each tool's description has a reader in this folder.
#pragma once

#include "kernels_spec/models/quantization/module_list.h"
#include "kernels_spec/models/quantization/weight_format.h"

namespace warpsmith {

class Quantization {
 public:
  virtual ~Quantization() = default;

  [[nodiscard]] virtual WeightFormat formatOf(const ModuleNames& module) const = 0;
  /// Otherwise the first expert of a layer stands for all.
  [[nodiscard]] virtual bool tellsExpertsApart() const { return false; }
};

/// What a model's family knows, and its `quantization_config` does not say.
struct FamilyFormats {
  /// The type of the scales of block FP8.
  std::string fp8Scale;
  bool hasMxfp4Experts = false;
};

/// `inConfig` is the `quantization_config`, and `beside` the hf_quant_config.json. Either may be absent.
std::unique_ptr<Quantization> readQuantization(Section inConfig, Section beside, const FamilyFormats& family);

/// The methods fp8, mxfp8 and mxfp4, and no method at all: one format, but for a list of modules.
std::unique_ptr<Quantization> readUniform(Section& config, llvm::StringRef method, const FamilyFormats& family);
std::unique_ptr<Quantization> readCompressedTensors(Section& config);
/// `groups` are the `config_groups` that go with it. `base` is the format of what it leaves alone.
std::unique_ptr<Quantization> readModelOpt(Section& config, const Section& groups, std::unique_ptr<Quantization> base);
std::unique_ptr<Quantization> readAwq(Section& config);
std::unique_ptr<Quantization> readGptq(Section& config);

/// A list of two positive whole numbers.
std::optional<BlockShape> blockShapeOf(const Json* list);

}  // namespace warpsmith
