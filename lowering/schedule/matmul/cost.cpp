// The rates are those of one multiprocessor of an H200, fitted to timings of this schedule.
#include "lowering/schedule/matmul/cost.h"

#include "lowering/schedule/matmul/buffers.h"

namespace warpsmith::matmul {
namespace {

constexpr double kFp8MultipliesAClock = 4096;
constexpr double kLanesAClock = 128;
constexpr double kCacheBytesAClock = 46;
constexpr double kMemoryBytesAClock = 18.5;
constexpr double kClusterBytesAClock = 8.4;
constexpr double kOutputsAClock = 16;
/// From the start of a sum to its result, beyond the time that the tensor cores spend on it.
constexpr double kSumLatency = 150;
constexpr double kClocksToWidenARow = 4.7;
constexpr double kExtraLaunchClocks = 8000;
constexpr double kStageClocks = 120;
/// What a stage takes of its usual time, if one wave of narrow tiles goes through a long k in step.
constexpr double kInStep = 0.5;

double real(int64_t number) { return static_cast<double>(number); }

/// For 128 of k.
double multiplyClocks(const Problem& problem, const Plan& plan) {
  const double outputs = real(plan.tileM * plan.tileN);
  const double tensorCores = outputs * kLongestSum / kFp8MultipliesAClock;
  if (plan.widens) return 2 * tensorCores + kClocksToWidenARow * real(plan.tileM);

  // Shared memory moves one row of 128 bytes a clock.
  const double sharedMemory =
      real(plan.passes() * plan.warpgroups * (tile::kWarpgroupRows + plan.passN) + plan.tileM + plan.tileN);
  const bool scalesEach =
      plan.swapped || (!problem.scalesWeightsLast() && ScaleGrid::ofWeights(problem, plan).rows < 8);
  const double sums = real(kLongestSum / problem.sumDepth());
  const double promotion = outputs * sums * (scalesEach ? 2 : 1) / kLanesAClock;
  const bool overlaps = plan.warpgroups * plan.blocksPerSm > 1;
  if (sums > 1) return std::max(tensorCores, sharedMemory) + promotion * (overlaps ? 2 : 3);
  return std::max(tensorCores, sharedMemory) + (overlaps ? promotion / 4 : promotion + kSumLatency);
}

/// The epilogue holds the product and all that it loads at once.
bool epilogueSpills(const Problem& problem, const Plan& plan) {
  constexpr int64_t kMostHeld = 200;
  const int64_t band = plan.tokens() * plan.weights() / plan.teamThreads() / plan.splitK;
  const int64_t columns = plan.swapped ? plan.weights() / 32 : plan.weights() / 4;
  return band * (plan.bands + problem.elementInputs) + columns * problem.columnInputs > kMostHeld / plan.blocksPerSm;
}

}  // namespace

double estimateClocks(const Problem& problem, const Plan& plan, Load load) {
  const int64_t tiles = load.groups * llvm::divideCeilSigned(load.rows, plan.tokens()) *
                        llvm::divideCeilSigned(problem.bandWidth(), plan.weights());
  const double waves = real(llvm::divideCeilSigned(tiles * plan.splitK, usableSms(plan.splitK)));
  const double blocksOfK = real(plan.steps * plan.tileK) / kLongestSum;
  const double outputs = real(plan.tileM * plan.tileN);

  const double multiply = multiplyClocks(problem, plan);
  const double fetch =
      real(plan.tokens() * (plan.widens ? 2 : 1) + plan.weights() * plan.bands) * kLongestSum / kCacheBytesAClock;
  const double finish = plan.splitK > 1 ? 300 + 4 * outputs / kClusterBytesAClock : outputs / kOutputsAClock;
  const bool isInStep = load.copiesScales && plan.copiesTokenScales && waves == 1 && plan.splitK == 1 &&
                        plan.stagesTileScales && plan.steps >= 32 && plan.tileM + plan.tileN <= 160;
  const double compute =
      waves * blocksOfK * (isInStep ? kInStep : 1) *
      (std::max(multiply, fetch) + 0.1 * std::min(multiply, fetch) + kStageClocks * kLongestSum / real(plan.tileK));
  const double memory = real(load.groups) * real(problem.n) * real(problem.k) / kUsualSms / kMemoryBytesAClock;
  const double widening =
      kExtraLaunchClocks + 3 * real(load.groups * load.rows) * real(problem.k) / kUsualSms / kMemoryBytesAClock;
  // Nothing overlaps the last tile's finish, and the rest overlap the memory alone.
  const double busy = (compute + (waves - 1) * finish) * (epilogueSpills(problem, plan) ? 2 : 1);
  return std::max(busy, memory) + 0.1 * std::min(busy, memory) + finish + (plan.widens ? widening : 0);
}

}  // namespace warpsmith::matmul
