// Derives a spec from a model's config.json.
#pragma once

#include "kernels_spec/json/json.h"

namespace warpsmith {

struct Parallelism {
  int64_t tensor = 1;
  int64_t expert = 1;
};

struct ModelConfig {
  mlir::StringAttr file;
  Json config;
  /// The hf_quant_config.json beside it, or null.
  Json quantConfig;
};

/// `path` is a config or the model's folder.
mlir::FailureOr<ModelConfig> readModelConfig(mlir::StringAttr path);

struct Plan {
  struct Gap {
    std::string what;
    std::string why;
  };

  /// The family, the parallelism and the weights' format.
  std::string title;
  std::vector<Json> kernels;
  std::vector<Gap> gaps;

  Json spec() const;
  std::string report() const;
};

/// Says why a spec entry cannot be built, or gives "" when it can.
using EntryCheck = llvm::function_ref<std::string(const Json& entry)>;

mlir::FailureOr<Plan> planModel(const ModelConfig& model, Parallelism parallelism, EntryCheck check);

}  // namespace warpsmith
