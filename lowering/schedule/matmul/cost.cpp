// Tiles run in waves. A wave takes as long as its slowest multiprocessor or as memory does, and a step of 128 k as long
// as the slowest of the tensor cores, the consumers' chain of waits, the producers and L2. "Slowest" is a p-norm, since
// none of these overlaps the others perfectly.
#include "lowering/schedule/matmul/cost.h"

#include <cmath>
#include <numbers>

namespace warpsmith::matmul {
namespace {

/// What a producer takes to start one more TMA load.
constexpr double kBoxClocks = 60;
/// Each role first works out where the last wave starts.
constexpr double kStreamKClocks = 100;

double overlapped(std::initializer_list<double> times, double exponent) {
  const double longest = std::max(times);
  double sum = 0;
  for (const double time : times) sum += std::pow(time / longest, exponent);
  return longest * std::pow(sum, 1 / exponent);
}

double finishClocks(const Rates& rates, const Plan& plan) {
  const double outputs = real(plan.tileM * plan.tileN), own = outputs / real(plan.splitK);
  if (plan.sumsByRows()) return rates.tile + rates.reduction + outputs * rates.dsmem;
  const double exchange = plan.splitK == 1 ? 0 : rates.reduction + (outputs - own) * rates.dsmemByThread;
  return rates.tile + exchange + own * (plan.storeSlots > 0 ? rates.store : rates.registerStore);
}

/// The share of the groups that have any rows. Their sizes are taken to be a negative binomial.
double busyShare(const Load& load) {
  if (load.variance == 0) return 1;
  const double excess = load.variance - load.rows;
  if (excess < 1e-9) return 1 - std::exp(-load.rows);
  return 1 - std::pow(load.rows / load.variance, load.rows * load.rows / excess);
}

double tilesOfGroup(const Load& load, int64_t tokens) {
  if (load.variance == 0) return std::ceil(load.rows / real(tokens));
  const double deviation = std::sqrt(load.variance);
  if (deviation > real(tokens)) return load.rows / real(tokens) + 0.5;
  double tiles = busyShare(load);
  for (int64_t full = tokens; real(full) < load.rows + 4 * deviation; full += tokens)
    tiles += std::erfc((real(full) + 0.5 - load.rows) / deviation / std::numbers::sqrt2) / 2;
  return tiles;
}

}  // namespace

/// The epilogue holds the product and all that it loads at once. Three warpgroups have fewer registers.
bool epilogueSpills(const Problem& problem, const Plan& plan) {
  const int64_t mostHeld = plan.warpgroups > 2 ? 128 : 200;
  const int64_t band = plan.tokens() * plan.weights() / plan.consumerThreads() / plan.sumParts();
  const int64_t columns = plan.swapped ? plan.weights() / 32 : plan.weights() / 4;
  return band * (plan.bands + problem.elementInputs) + columns * problem.columnInputs > mostHeld / plan.blocksPerSm;
}

Load Load::even(const Problem& problem, int64_t tokens) {
  const int64_t groups = std::min(problem.groups, tokens);
  return {.rows = real(tokens) / real(groups), .groups = groups, .sms = problem.target.card.sms};
}

Load Load::routed(const Problem& problem, int64_t tokens, double skew) {
  const double rows = real(tokens) / real(problem.groups);
  return {rows, rows + skew * skew * rows * rows, problem.groups, problem.target.card.sms};
}

PlanCost::PlanCost(const Problem& problem, const Plan& plan)
    : problem_(&problem), plan_(&plan), rates_(&*problem.target.card.rates) {
  const auto add = [&](const Plan& each) {
    StepClocks step = each.mainloop->clocks(problem, each);
    if (epilogueSpills(problem, each)) step.busy *= 2;
    widths_.push_back({each.tokens(), step, finishClocks(*rates_, each)});
  };
  llvm::for_each(plan.narrower, add);
  add(plan);
  for (const Plan& split : plan.lastWave) lastWave_.emplace_back(problem, split);
}

double PlanCost::waveClocks(double blocks, int64_t sms, double rows, double dramBytes, double overlap) const {
  const Plan& plan = *plan_;
  const Rates& rates = *rates_;
  const double together = std::ceil(blocks / real(sms));
  const Width& width =
      *std::find_if(widths_.begin(), widths_.end() - 1, [&](const Width& each) { return rows <= real(each.tokens); });

  const int64_t part = problem_->tokens.gatheredRows ? 1 : tokenPartRows(*problem_, plan);
  const double loaded = part == 0 ? real(plan.tokens()) : std::ceil(rows / real(part)) * real(part);
  const double tokenBytes = loaded * real(plan.tokenBytes() * kLongestSum);
  const double weightBytes = real(plan.weightBytes());
  const double fromL2 = tokenBytes / (plan.multicast == Multicast::Tokens ? 2 : 1) +
                        weightBytes / (plan.multicast == Multicast::Weights ? 2 : 1);
  double intake = (tokenBytes + weightBytes) / rates.l2Bytes;
  if (!problem_->grouping) intake += (loaded - rows) * rates.zeroRow;
  for (const Loader* loader : plan.loaders) intake += loader->clocks(*problem_, plan, std::llround(std::ceil(rows)));

  const double stages = real(kLongestSum) / real(plan.tileK);
  const bool isInParts = part > 1 && !problem_->grouping && loaded < real(plan.tokens());
  const double fill = stages * rates.fill + (isInParts ? (loaded / real(part) - 1) * kBoxClocks : 0);
  const double step =
      overlapped({together * width.step.busy, (width.step.chain + stages * rates.stage) / real(plan.slicesK),
                  together * intake, fill / real(plan.producers),
                  stages * rates.latency / real(std::max<int64_t>(plan.stages - 1, 1)),
                  blocks / real(sms) * fromL2 / rates.sharedL2Bytes},
                 rates.unitOverlap) +
      (plan.multicast == Multicast::None ? 0 : stages * rates.pairStage);
  const double idle = 1 - blocks / (together * real(sms));
  const double working = (real(plan.steps) / stages * step + width.finish) * (1 - idle * rates.idleRelief);
  const double memory = blocks * dramBytes / real(problem_->target.card.sms) / rates.dramBytes;
  return overlapped({working, memory}, overlap);
}

double PlanCost::wavesClocks(double blocks, int64_t sms, double rows, double dramBytes) const {
  const auto slots = real(std::max<int64_t>(sms * plan_->blocksPerSm, 1));
  const double waves = std::ceil(blocks / slots) - 1;
  const double left = blocks - waves * slots;
  const double overlap = waves == 0 ? rates_->memoryOverlap : rates_->streamOverlap;
  const double full = waves == 0 ? 0 : waves * waveClocks(slots, sms, rows, dramBytes, overlap);
  const auto cluster = real(plan_->cluster());
  if (lastWave_.empty() || left > slots - slots / cluster)
    return full + waveClocks(left, sms, rows, dramBytes, overlap);
  return full + lastWave_.front().wavesClocks(left * cluster, sms, rows, dramBytes / cluster);
}

double PlanCost::clocks(const Load& load) const {
  const Problem& problem = *problem_;
  const Plan& plan = *plan_;
  const Rates& rates = *rates_;
  const Card& card = problem.target.card;
  const double tokens = load.rows * real(load.groups);
  const double tokenTiles = real(load.groups) * tilesOfGroup(load, plan.tokens());
  // A dense product's last tile moves back until it is full.
  const double rows = problem.grouping ? tokens / tokenTiles : std::min(tokens, real(plan.tokens()));
  const auto paired = [&](double count, Multicast side) {
    return plan.multicast == side ? 2 * std::ceil(count / 2) : count;
  };
  const double blocks = std::round(paired(tokenTiles, Multicast::Weights)) * real(plan.splitK) *
                        paired(std::ceil(real(problem.bandWidth()) / real(plan.weights())), Multicast::Tokens);
  const double bytesOfWeight = real(plan.weightBits) / 8;
  const double weightBytes = real(load.groups) * busyShare(load) * real(problem.n) * real(problem.k) * bytesOfWeight;
  // What fills the stages ahead of the PDL wait shares memory with the kernel before, and is at best half hidden.
  const double early = plan.hasWeightProducer && problem.hasConstantWeights()
                           ? std::min(weightBytes, real(load.sms * plan.blocksPerSm * plan.stages * plan.weights() *
                                                        plan.bands * plan.tileK) *
                                                       bytesOfWeight) /
                                 2
                           : 0;
  const double bytes = weightBytes - early + tokens * real(problem.outputRowBytes) * rates.writeShare;

  // A GPC's multiprocessors come in pairs, so odd clusters fit worse still: an H200 holds 39 of three and 22 of five.
  const int64_t inClusters = card.smsInLargeClusters - (plan.cluster() % 2 == 0 ? 0 : 2 * plan.cluster());
  const int64_t sms = plan.cluster() > 2 ? load.sms * inClusters / card.sms : load.sms;
  const auto slots = real(std::max<int64_t>(sms * plan.blocksPerSm, 1));
  const auto timeOf = [&](double count) { return wavesClocks(count, sms, rows, bytes / blocks); };
  // Routing decides on which side of a full wave the count falls.
  const double doubt = load.variance == 0 ? 0 : std::min(0.05 * blocks, slots / 3);
  const double time =
      doubt == 0 ? timeOf(blocks) : (timeOf(blocks - doubt) + timeOf(blocks) + timeOf(blocks + doubt)) / 3;

  // Deep stages delay a dense product's first MMA. With groups, the lookups before it vary by more than that.
  const double stageBytes = real((plan.tokens() * plan.tokenBytes() + plan.weightBytes() / kLongestSum) *
                                 (problem.grouping ? kLongestSum : plan.tileK));
  return rates.launch + (lastWave_.empty() ? 0 : kStreamKClocks) + real(plan.cluster() - 1) * rates.clusterLaunch +
         real(plan.producers - 1) * rates.producerStart + stageBytes * rates.stageByteStart + time +
         plan.mainloop->otherClocks(problem, std::llround(tokens));
}

}  // namespace warpsmith::matmul
