// Derives a spec from a model's config.json.
#pragma once

#include "kernels_spec/models/linears.h"

namespace warpsmith {

struct Architecture {
  std::string name;
  /// Elsewhere 4-bit weights are decoded anyway, and are fastest under 16-bit activations.
  bool multipliesFp4 = false;
};

struct Plan {
  /// The family and the parallelism.
  std::string title;
  std::vector<Json> kernels;
  /// For each kernel that takes weights: in which layers, and which tensors. docs/models.md describes it.
  Json weights;
  /// The kernels that take weights of each format.
  std::vector<Gap> formats;
  std::vector<Gap> gaps;

  [[nodiscard]] Json spec() const;
  [[nodiscard]] std::string report() const;
};

/// Says why a spec entry cannot be built for an architecture, or gives "" when it can.
using EntryCheck = llvm::function_ref<std::string(const Json& entry, llvm::StringRef arch)>;

mlir::FailureOr<Plan> planModel(const Checkpoint& checkpoint, Parallelism parallelism,
                                llvm::ArrayRef<Architecture> architectures, EntryCheck check);

}  // namespace warpsmith
