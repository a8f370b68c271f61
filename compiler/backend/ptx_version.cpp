#include "compiler/backend/ptx_version.h"

#include <array>

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

namespace warpsmith {
namespace {

/// Text that holds both parts needs `version`.
struct Requirement {
  int version;
  llvm::StringLiteral part;
  llvm::StringLiteral otherPart = "";
};

constexpr int kOldestVersion = 70;

constexpr auto kArchitectures = std::to_array<Requirement>({
    {71, "sm_86"},
    {74, "sm_87"},
    {78, "sm_89"},
    {78, "sm_90"},
    {80, "sm_90a"},
    {86, "sm_100"},
    {88, "sm_103"},
    {90, "sm_110"},
    {87, "sm_120"},
    {88, "sm_121"},
    {88, "f"},
});

/// Only what is newer than the oldest architecture that can run it.
constexpr auto kInstructions = std::to_array<Requirement>({
    {71, "cvt.f32.bf16"},
    {72, ".xorsign"},
    {74, ".L1::"},
    {74, ".L2::"},
    {75, "fence.proxy"},
    {76, "bmsk."},
    {76, "szext."},
    {78, ".shared::cta"},
    {80, "elect.sync"},
    {81, "e4m3x2"},
    {81, "e5m2x2"},
    {81, ".satfinite"},
    {81, "multimem."},
    {81, "st.async"},
    {81, "red.async"},
    {81, "red.global", ".v2."},
    {81, "red.global", ".v4."},
    {82, "multimem.", ".acc::f32"},
    {82, ".mmio"},
    {83, ".b128"},
    {83, "fence.proxy.tensormap"},
    {83, "tensormap.replace"},
    {84, ".b128", ".sys"},
    {84, "mma.sync", "e4m3"},
    {84, "mma.sync", "e5m2"},
    {84, "nvvm.mma.", "e4m3"},
    {84, "nvvm.mma.", "e5m2"},
    {86, "fence.acquire"},
    {86, "fence.release"},
    {86, ".sync_restrict"},
    {86, "cp.async.bulk", ".shared::cta.global"},
    {86, "cp.async.bulk.tensor.g2s.cta"},
    {86, "mbarrier.try_wait", ".relaxed"},
    {88, "tcgen05.mma", ".block_scale"},
    {88, "global", ".v8.b32"},
    {88, "global", ".v8.f32"},
});

int neededBy(llvm::StringRef text, llvm::ArrayRef<Requirement> requirements) {
  int version = kOldestVersion;
  for (const Requirement& requirement : requirements) {
    if (text.contains(requirement.part) && text.contains(requirement.otherPart)) {
      version = std::max(version, requirement.version);
    }
  }
  return version;
}

}  // namespace

int lowestPtxVersion(const llvm::Module& module, llvm::StringRef arch) {
  int version = neededBy(arch, kArchitectures);
  llvm::SmallPtrSet<const llvm::Value*, 32> seen;
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (call == nullptr || !seen.insert(call->getCalledOperand()).second) continue;
      const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
      const llvm::StringRef text = assembly != nullptr ? assembly->getAsmString() : call->getCalledOperand()->getName();
      for (const llvm::StringRef statement : llvm::split(text, ';')) {
        version = std::max(version, neededBy(statement, kInstructions));
      }
    }
  }
  return version;
}

}  // namespace warpsmith
