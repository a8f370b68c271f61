// A wgmma with A in registers keeps its scheduler from issuing for much of its time, so decoding mostly adds to it.
#include "lowering/schedule/matmul/mainloops/decoding_cost.h"

namespace warpsmith::matmul {
namespace {

/// That a thread decodes for 128 k. With few tokens, two passes of two warpgroups hide less latency than three
/// warpgroups, and their tile streams slower.
double wordsOf(const Plan& plan) {
  constexpr double kTwoPassSlowdown = 1.12, kDepthOfAWord = 16;
  const bool isSlow = plan.tileM > plan.passM() && plan.warpgroups == 2 && plan.tokens() <= 32;
  return (isSlow ? kTwoPassSlowdown : 1) * real(plan.tileM / plan.passM() * kLongestSum) / kDepthOfAWord;
}

/// Of the tensor cores, for a word.
double multiplyClocks(const Plan& plan) { return real(plan.tokens() * plan.tokenBytes()) / 4; }

double stagesOf(const Plan& plan) { return real(kLongestSum) / real(plan.tileK); }

StepClocks denseClocks(const Problem& problem, const Plan& plan, double instructions) {
  // Multicast saves enough power to raise the clock of the long calls that take it.
  constexpr double kMulticastShare = 0.94;
  const Rates& rates = *problem.target.card.rates;
  double multiply = multiplyClocks(plan) * (problem.isScaled() ? rates.decodeFp8 : rates.decodeSixteenBit);
  if (plan.warpgroups > 2) multiply *= rates.decodeThirdWarpgroup;
  if (plan.passN * plan.inFlight < plan.tokens()) multiply *= rates.decodeInParts;
  const double word = instructions * rates.decodeInstruction + rates.decodeWord + multiply;
  const double warp = wordsOf(plan) * word * (plan.multicast == Multicast::None ? 1 : kMulticastShare);
  return {.busy = real(plan.warpgroups) * warp + stagesOf(plan) * rates.decodeStage,
          .chain = warp + stagesOf(plan) * rates.decodeStageWait};
}

/// From timing such loops alone on an H200. Groups narrow their tiles and wait for gathered rows, and with the rates of
/// dense products some layers take plans that are a fifth slower.
StepClocks groupedClocks(const Plan& plan, double instructions) {
  constexpr double kIssueClocks = 1.2, kProducerInstructions = 2.5, kBlockedShare = 0.7, kLeastBlocked = 4;
  constexpr double kExposedShare = 0.6, kWordWait = 14, kStageWait = 250;
  const double multiply = multiplyClocks(plan);
  const double issuing = kIssueClocks * (instructions + kProducerInstructions);
  const double word =
      std::max(issuing + std::max(kBlockedShare * multiply, kLeastBlocked), multiply + kExposedShare * issuing);
  return {.busy = real(plan.warpgroups) * wordsOf(plan) * word,
          .chain = wordsOf(plan) * (word + kWordWait) + kStageWait * stagesOf(plan)};
}

}  // namespace

StepClocks decodingClocks(const Problem& problem, const Plan& plan, double instructions) {
  return problem.grouping ? groupedClocks(plan, instructions) : denseClocks(problem, plan, instructions);
}

}  // namespace warpsmith::matmul
