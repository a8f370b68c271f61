// Which plans a kernel gets. For each of a few sizes of a group, the candidate with the lowest estimated time wins.
#include "lowering/schedule/matmul/plan.h"
#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

// An H100 or an H200. Times are in clocks of a multiprocessor.
constexpr double kSms = 132;
constexpr double kFp8MultipliesAClock = 4096;
constexpr double kCacheBytesAClock = 30;
constexpr double kMemoryBytesAClock = 18;
constexpr double kSplitClocks = 1000;

/// The rows of a group, and how many groups have any.
struct Load {
  int64_t rows, groups;
};

double estimatedClocks(const Problem& problem, const Plan& plan, Load load) {
  auto tilesOf = [](int64_t size, int64_t tile) { return static_cast<double>(llvm::divideCeilSigned(size, tile)); };
  const double tiles = static_cast<double>(load.groups) * tilesOf(load.rows, plan.tokens()) *
                       tilesOf(problem.bandWidth(), plan.weights());
  const double waves = std::ceil(tiles * static_cast<double>(plan.splitK) / kSms);
  const auto tokens = static_cast<double>(plan.tokens());
  const auto weights = static_cast<double>(plan.weights() * plan.bands);
  const auto depth = static_cast<double>(plan.steps * plan.tileK);
  const double math = tokens * weights * depth / kFp8MultipliesAClock *
                      (plan.widens ? 2 : 128.0 / static_cast<double>(problem.sumDepth()));
  const double cache = (tokens + weights) * depth / kCacheBytesAClock;
  const double memory = static_cast<double>(load.groups * problem.n * problem.k) / kSms / kMemoryBytesAClock;
  return std::max(waves * std::max(math, cache), memory) + waves * 0.1 * (math + cache) +
         (plan.splitK > 1 ? kSplitClocks : 0);
}

SmallVector<Choices> candidates(const Problem& problem, int64_t rows) {
  SmallVector<Choices> all;
  const bool widens = problem.sumDepth() < kLongestSum && canWiden(problem) && rows > 32;
  for (const int64_t split : {1, 2, 4})
    for (const int64_t weights : {64, 128, 256})
      if (rows <= 64 || widens)
        all.push_back({{"swap_ab", 1},
                       {"widen", widens},
                       {"tile_m", weights},
                       {"tile_n", std::min<int64_t>(rows, 128)},
                       {"split_k", split}});
      else
        all.push_back({{"swap_ab", 0},
                       {"tile_m", 128},
                       {"tile_n", weights},
                       {"split_k", split},
                       {"multicast_b", rows > 512 && split == 1}});
  return all;
}

/// Gives the reason why the first candidate fails, if all do.
llvm::Expected<Plan> bestPlan(const Problem& problem, const Target& target, const Choices& pins, Load load) {
  std::optional<Plan> best;
  std::string refusal;
  for (const Choices& candidate : candidates(problem, load.rows)) {
    Choices choices = pins;
    choices.insert(candidate.begin(), candidate.end());
    llvm::Expected<Plan> plan = Plan::make(problem, target, choices);
    if (!plan) {
      const std::string reason = llvm::toString(plan.takeError());
      if (refusal.empty()) refusal = reason;
    } else if (!best || estimatedClocks(problem, *plan, load) < estimatedClocks(problem, *best, load)) {
      best = *plan;
    }
  }
  if (best) return *best;
  return llvm::createStringError(refusal);
}

}  // namespace

llvm::Expected<Plan> repairPlan(const Problem& problem, const Target& target) {
  return Plan::make(problem, target, {{"swap_ab", 1}, {"tile_n", 8}});
}

FailureOr<SmallVector<Rung>> choosePlans(ProgramBuilder& program, const Problem& problem) {
  if (failed(program.verifyScheduleKeys(Plan::keys()))) return failure();
  Choices pins;
  for (const StringRef key : Plan::keys())
    if (const std::optional<int64_t> value = program.pinned(key)) pins[key.str()] = *value;
  if (problem.warpMma) return chooseWarpMmaPlans(program, problem, pins);

  SmallVector<Rung> ladder;
  std::string refusal;
  auto add = [&](llvm::Expected<Plan> plan, int64_t rows) {
    if (!plan) {
      refusal = llvm::toString(plan.takeError());
      return;
    }
    if (!ladder.empty() && ladder.back().plan == *plan) ladder.pop_back();
    ladder.push_back({*plan, rows});
  };
  if (llvm::any_of(ArrayRef<StringRef>{"swap_ab", "tile_m", "tile_n"},
                   [&](StringRef key) { return pins.contains(key); }))
    add(Plan::make(problem, program.target(), pins), 0);
  else
    for (const int64_t rows : {8, 16, 32, 64, 128, 512, 4096})
      add(bestPlan(problem, program.target(), pins, {rows, problem.groups}), rows);
  if (ladder.empty()) return emitError(program.getLoc()) << "schedule: " << refusal;
  return ladder;
}

}  // namespace warpsmith::matmul
