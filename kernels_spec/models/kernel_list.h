// Collects the kernels of a plan: gives each architecture its best recipe, and each kernel a name of its own.
#pragma once

#include "kernels_spec/models/plan.h"

namespace warpsmith {

class KernelList {
 public:
  KernelList(Formulas& formulas, llvm::ArrayRef<Architecture> architectures, EntryCheck check, Plan& plan);

  /// A spec entry, or a gap.
  void add(const Json& entry);
  /// Its GEMM or layer, and the kernels that quantise for that.
  void add(const Linear& linear);

 private:
  using Archs = std::vector<std::string>;

  /// The entries of a linear, with these activations.
  std::vector<Json> expand(const Linear& linear, const Json& activations, const std::string& name);
  void addRecipe(const Linear& linear, const Json& activations, const Archs& archs, llvm::StringRef suffix);
  /// Leaves out the architectures that refuse it. If its name is taken by another kernel, it gets `suffix`.
  void addFor(Json entry, const Archs& archs, llvm::StringRef suffix);
  [[nodiscard]] std::string freeName(const std::string& wanted, llvm::StringRef suffix) const;
  void addGap(const std::string& what, const std::string& why, llvm::StringRef arch = "");
  const std::string& obstacleTo(Json entry, const std::string& arch);

  Formulas* formulas_;
  llvm::ArrayRef<Architecture> architectures_;
  EntryCheck check_;
  Plan* plan_;
  std::string modelType_;
  Archs allArchs_;
  llvm::StringMap<std::string> obstacles_;
};

}  // namespace warpsmith
