// The constants are fitted to timings of this schedule on an H200.
#include "lowering/schedule/matmul/cost.h"

#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {
namespace {

constexpr double kOutputsAClock = 16;
constexpr double kStageClocks = 120;
/// What a stage takes of its usual time, if one wave of narrow tiles goes through a long k in step.
constexpr double kInStep = 0.5;

double real(int64_t number) { return static_cast<double>(number); }

/// The epilogue holds the product and all that it loads at once.
bool epilogueSpills(const Problem& problem, const Plan& plan) {
  constexpr int64_t kMostHeld = 200;
  const int64_t band = plan.tokens() * plan.weights() / plan.consumerThreads() / plan.splitK;
  const int64_t columns = plan.swapped ? plan.weights() / 32 : plan.weights() / 4;
  return band * (plan.bands + problem.elementInputs) + columns * problem.columnInputs > kMostHeld / plan.blocksPerSm;
}

}  // namespace

double estimateClocks(const Problem& problem, const Plan& plan, Load load) {
  const Card& card = problem.target.card;
  const Rates& rates = *card.rates;
  const int64_t tiles = load.groups * llvm::divideCeilSigned(load.rows, plan.tokens()) *
                        llvm::divideCeilSigned(problem.bandWidth(), plan.weights());
  const double waves = real(llvm::divideCeilSigned(tiles * plan.splitK, card.usableSms(plan.splitK)));
  const double blocksOfK = real(plan.steps * plan.tileK) / kLongestSum;
  const double outputs = real(plan.tileM * plan.tileN);

  const double multiply = plan.mainloop->clocks(problem, plan, outputs * kLongestSum / rates.fp8Multiplies);
  double fetch = real(plan.tokens() * plan.tokenBytes() + plan.weights() * plan.bands) * kLongestSum / rates.l2Bytes;
  for (const Loader* loader : plan.loaders) fetch += loader->clocks(problem, plan, load.rows);
  const double finish = plan.splitK > 1 ? 300 + 4 * outputs / rates.dsmemBytes : outputs / kOutputsAClock;
  const bool isInStep = !plan.swapped && waves == 1 && plan.splitK == 1 &&
                        plan.weightScales == ScaleSpan::Tile && !problem.scalesWeightsLast() && plan.steps >= 32 &&
                        plan.tileM + plan.tileN <= 160;
  const double compute =
      waves * blocksOfK * (isInStep ? kInStep : 1) *
      (std::max(multiply, fetch) + 0.1 * std::min(multiply, fetch) + kStageClocks * kLongestSum / real(plan.tileK));
  const double memory = real(load.groups) * real(problem.n) * real(problem.k) / real(card.sms) / rates.dramBytes;
  // Nothing overlaps the last tile's finish, and the rest overlap the memory alone.
  const double busy = (compute + (waves - 1) * finish) * (epilogueSpills(problem, plan) ? 2 : 1);
  return std::max(busy, memory) + 0.1 * std::min(busy, memory) + finish +
         plan.mainloop->otherClocks(problem, load.groups * load.rows);
}

}  // namespace warpsmith::matmul
