#include "compiler/backend/register_split.h"

#include "dialects/tile/hardware.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace warpsmith {
namespace {

// What setmaxnreg can set.
constexpr int kStep = 8;
constexpr int kLeastRegisters = 24;

constexpr int kMostSteps = 3;
/// A larger spill is not for want of a few registers, and each try runs ptxas again.
constexpr unsigned kMostCurableBytes = 256;

/// The lowering follows each `setmaxnreg` with a comment of how many threads run it.
llvm::Regex limitPattern(llvm::StringRef direction) {
  return {("(setmaxnreg." + direction + ".sync.aligned.u32) ([0-9]+)(; // ([0-9]+) threads)").str()};
}

struct Limit {
  int registers = 0;
  int threads = 0;
};

std::optional<Limit> readLimit(llvm::StringRef ptx, llvm::StringRef direction) {
  llvm::SmallVector<llvm::StringRef> groups;
  Limit limit;
  const bool isRead = limitPattern(direction).match(ptx, &groups) && ptx.count(groups[1]) == 1 &&
                      llvm::to_integer(groups[2], limit.registers) && llvm::to_integer(groups[4], limit.threads);
  return isRead ? std::optional(limit) : std::nullopt;
}

std::string withLimit(llvm::StringRef ptx, llvm::StringRef direction, int registers) {
  return limitPattern(direction).sub("\\1 " + std::to_string(registers) + "\\3", ptx);
}

/// With another count at launch the split would not add up, and the consumers would wait for ever.
bool isBetter(const PtxasReport& tried, const PtxasReport& best) {
  return tried.registers == best.registers && tried.spillBytes < best.spillBytes &&
         tried.concerns.size() < best.concerns.size() + (tried.spillBytes == 0 ? 0 : 1);
}

}  // namespace

std::optional<std::string> withRegistersMoved(llvm::StringRef ptx, int launchRegisters, int change) {
  const std::optional<Limit> consumers = readLimit(ptx, "inc");
  const std::optional<Limit> others = readLimit(ptx, "dec");
  if (!consumers || !others) return std::nullopt;
  const int raised = consumers->registers + change;
  const int left = launchRegisters * (consumers->threads + others->threads) - raised * consumers->threads;
  const int lowered = left / others->threads / kStep * kStep;
  if (raised < launchRegisters || raised > tile::kMostRegisters || lowered < kLeastRegisters) return std::nullopt;
  return withLimit(withLimit(ptx, "inc", raised), "dec", lowered);
}

llvm::Expected<Assembly> assembleWithBestSplit(const Ptxas& ptxas, std::string& ptx, llvm::StringRef arch) {
  llvm::Expected<Assembly> best = ptxas.assemble(ptx, arch);
  if (!best || best->report.spillBytes > kMostCurableBytes) return best;
  const std::string planned = ptx;
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    for (const int change : {-steps * kStep, steps * kStep}) {
      if (best->report.spillBytes == 0) return best;
      std::optional<std::string> moved = withRegistersMoved(planned, static_cast<int>(best->report.registers), change);
      if (!moved) continue;
      llvm::Expected<Assembly> tried = ptxas.assemble(*moved, arch);
      if (!tried) return tried;
      if (!isBetter(tried->report, best->report)) continue;
      *best = std::move(*tried);
      ptx = std::move(*moved);
    }
  }
  return best;
}

}  // namespace warpsmith
