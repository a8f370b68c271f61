// Every candidate is estimated at every size. A few of them, which between them are nearly the best everywhere, become
// the kernel's variants.
#include "lowering/schedule/matmul/search.h"

#include <cmath>
#include <numbers>

#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

constexpr size_t kMostDensePlans = 28;
/// Each takes longer to compile.
constexpr size_t kMostDecodingPlans = 20;
constexpr size_t kMostGroupedPlans = 8;
/// One more plan must save this share of the time at some size.
constexpr double kLeastGain = 0.025;
/// A range goes on for as long as its plan is this near to the best.
constexpr double kTie = 1.005;
/// How much a size counts on fewer multiprocessors, when plans are picked.
constexpr double kFewerSmsWeight = 0.2;
/// A busy server runs at its limit on a batch, which is usually a power of two. Each counts as a doubling does.
constexpr double kFullBatchWeight = std::numbers::ln2;
/// Of real routers, as `Load::routed` takes it.
constexpr double kUsualSkew = 0.4;
/// A tuner times the plans whose estimate is within this factor of the best.
constexpr double kWorthTiming = 1.35;
constexpr double kNever = 1e3;

struct Entrant {
  Candidate candidate;
  Plan plan;
};

/// The candidates that make a plan, up to `most`. `pins` override their choices, and so can make several the same.
SmallVector<Entrant, 0> entrantsOf(const Problem& problem, const Choices& pins, size_t most = SIZE_MAX) {
  SmallVector<Entrant, 0> entrants;
  for (Candidate& candidate : problem.instruction->candidates(problem, pins)) {
    if (entrants.size() == most) break;
    Choices& choices = candidate.choices;
    // Whoever pins split_k decides how a sum is split.
    if (pins.contains("split_k")) choices.erase("stream_k");
    if (choices.contains("tile_k")) choices["tile_k"] = std::max(choices["tile_k"], problem.tokens.prologue.line);
    if (std::optional<Plan> plan = llvm::expectedToStdOptional(Plan::make(problem, pins.over(choices))))
      entrants.push_back({std::move(candidate), std::move(*plan)});
  }
  return entrants;
}

/// Decoding costs the same for every tile of tokens, so more widths pay than a kernel has variants.
bool hasManyWidths(const Problem& problem) { return problem.weights.decodedType && !problem.grouping; }

int64_t rowsOfGroupAt(const Problem& problem, int64_t tokens) { return llvm::divideCeilSigned(tokens, problem.groups); }

/// A caller pads contiguous groups to whole tiles. The size of a masked group is a guess if it is small, but not so
/// small that the group may be empty; and otherwise usually a bound.
Load usualLoad(const Problem& problem, int64_t tokens) {
  const int64_t rows = rowsOfGroupAt(problem, tokens);
  const bool isRouted = problem.layout == GroupLayout::Offsets || (problem.layout == GroupLayout::Masked && rows >= 4 &&
                                                                   rows <= 32 && problem.sumDepth() == kLongestSum);
  return isRouted && problem.groups > 1 ? Load::routed(problem, tokens, kUsualSkew) : Load::even(problem, tokens);
}

/// One size on one number of multiprocessors.
struct Call {
  int64_t sms, tokens;
  double weight;
  /// Each entrant's time over the best. Empty if none serves the call.
  SmallVector<double, 0> regrets;
};

SmallVector<double, 0> regretsAt(const Problem& problem, ArrayRef<Entrant> entrants, ArrayRef<PlanCost> costs,
                                 int64_t tokens, int64_t sms) {
  Load load = usualLoad(problem, tokens);
  load.sms = sms;
  SmallVector<double, 0> times;
  for (const auto [entrant, cost] : llvm::zip(entrants, costs))
    times.push_back(entrant.candidate.serves(rowsOfGroupAt(problem, tokens)) ? cost.clocks(load) : INFINITY);
  const double best = times.empty() ? INFINITY : *llvm::min_element(times);
  if (std::isinf(best)) return {};
  for (double& time : times) time = std::min(time / best, kNever);
  return times;
}

SmallVector<PlanCost, 0> costsOf(const Problem& problem, ArrayRef<Entrant> entrants) {
  return llvm::map_to_vector<0>(entrants, [&](const Entrant& each) { return PlanCost(problem, each.plan); });
}

SmallVector<Call, 0> estimateCalls(const Problem& problem, ArrayRef<Entrant> entrants) {
  const Card& card = problem.target.card;
  SmallVector<int64_t> counts = {card.sms};
  // Where the groups decide on the tiles, the host cannot fit them to waves.
  if (!problem.grouping)
    llvm::copy_if(card.fewerSms, std::back_inserter(counts), [&](int64_t sms) { return sms < card.sms; });
  const SmallVector<PlanCost, 0> costs = costsOf(problem, entrants);
  SmallVector<Call, 0> calls;
  for (const int64_t sms : counts)
    for (int64_t before = 1; const int64_t tokens : searchedSizes(problem)) {
      // Every doubling of the size counts alike.
      double weight = std::log(real(tokens + 1) / real(std::exchange(before, tokens + 1)));
      if (hasManyWidths(problem) && llvm::isPowerOf2_64(tokens)) weight += kFullBatchWeight;
      Call call{sms, tokens, weight * (sms == card.sms ? 1 : kFewerSmsWeight),
                regretsAt(problem, entrants, costs, tokens, sms)};
      if (!call.regrets.empty()) calls.push_back(std::move(call));
    }
  return calls;
}

/// Each call's least regret among the `picked` entrants, other than `left`.
std::vector<double> regretsOf(ArrayRef<Call> calls, ArrayRef<size_t> picked, std::optional<size_t> left = {}) {
  std::vector<double> least(calls.size(), kNever);
  for (const size_t entrant : picked)
    for (size_t i = 0; entrant != left && i < calls.size(); ++i)
      least[i] = std::min(least[i], calls[i].regrets[entrant]);
  return least;
}

/// What one more entrant saves: over all calls, and at most in one on the whole card.
struct Gain {
  Gain(ArrayRef<Call> calls, const std::vector<double>& without, size_t entrant) {
    for (size_t i = 0; const Call& call : calls) {
      const double gain = without[i++] / call.regrets[entrant] - 1;
      if (gain <= 0) continue;
      // The square favours the plan that removes a cliff over one that is a little better everywhere.
      total += call.weight * gain * gain;
      if (call.sms == calls.front().sms) largest = std::max(largest, gain);
    }
  }

  double total = 0, largest = 0;
};

/// Greedily, by what each saves over all calls. Later picks can make an earlier one needless, which then goes.
SmallVector<size_t> pickEntrants(ArrayRef<Call> calls, size_t entrants, size_t most) {
  SmallVector<size_t> picked;
  for (size_t round = 0; round < 2 * most && picked.size() < most; ++round) {
    const std::vector<double> soFar = regretsOf(calls, picked);
    std::optional<size_t> best;
    double bestGain = 0;
    for (const size_t entrant : llvm::seq(entrants))
      if (const Gain gain(calls, soFar, entrant);
          gain.total > bestGain && (gain.largest >= kLeastGain || picked.empty()))
        std::tie(best, bestGain) = std::pair(entrant, gain.total);
    if (!best) break;
    picked.push_back(*best);
    const auto* needless = llvm::find_if(picked, [&](size_t each) {
      return Gain(calls, regretsOf(calls, picked, each), each).largest < kLeastGain / 2;
    });
    if (needless != picked.end()) picked.erase(needless);
  }
  return picked;
}

size_t mostPlans(const Problem& problem) {
  if (problem.grouping) return kMostGroupedPlans;
  return problem.weights.decodedType ? kMostDecodingPlans : kMostDensePlans;
}

void addRange(DispatchTable& table, int64_t sms, int64_t mostTokens, const Plan& plan) {
  if (table.columns.empty() || table.columns.back().sms != sms) table.columns.push_back({sms});
  const auto index = static_cast<size_t>(llvm::find(table.plans, plan) - table.plans.begin());
  if (index == table.plans.size()) table.plans.push_back(plan);
  SmallVector<DispatchTable::Range>& ranges = table.columns.back().ranges;
  if (!ranges.empty() && ranges.back().plan == index) ranges.pop_back();
  ranges.push_back({mostTokens, index});
}

DispatchTable byEstimates(const Problem& problem, ArrayRef<Entrant> entrants) {
  const SmallVector<Call, 0> calls = estimateCalls(problem, entrants);
  const SmallVector<size_t> picked = pickEntrants(calls, entrants.size(), mostPlans(problem));
  DispatchTable table;
  std::optional<size_t> chosen;
  for (const Call& call : calls) {
    const size_t best =
        *llvm::min_element(picked, [&](size_t a, size_t b) { return call.regrets[a] < call.regrets[b]; });
    if (!chosen || call.regrets[*chosen] > kTie * call.regrets[best]) chosen = best;
    addRange(table, call.sms, call.tokens, entrants[*chosen].plan);
  }
  return table;
}

/// On a card that has no rates, the first candidate that fits takes its rows.
DispatchTable byOrder(const Problem& problem, ArrayRef<Entrant> entrants) {
  DispatchTable table;
  for (int64_t served = 0; const auto& [candidate, plan] : entrants)
    if (candidate.leastRows > served) {
      served = candidate.mostRows;
      addRange(table, problem.target.card.sms, served * problem.groups, plan);
    }
  return table;
}

}  // namespace

ArrayRef<ScheduleKey> scheduleKeys() {
  static constexpr auto kKeys = std::to_array<ScheduleKey>({{"swap_ab", true},
                                                            {"tile_m"},
                                                            {"tile_n"},
                                                            {"tile_k"},
                                                            {"stages"},
                                                            {"split_k"},
                                                            {"pingpong", true},
                                                            {"widen", true},
                                                            {"warpgroups"},
                                                            {"pass_n"},
                                                            {"in_flight"},
                                                            {"loaders"},
                                                            {"blocks_per_sm"},
                                                            {"multicast_a", true},
                                                            {"multicast_b", true},
                                                            {"raster"},
                                                            {"streaming", true},
                                                            {"tma_store", true},
                                                            {"narrowest"},
                                                            {"weight_loader", true},
                                                            {"prefetch"},
                                                            {"stream_k"},
                                                            {"slab"},
                                                            {"report_groups", true},
                                                            {"await_groups", true},
                                                            {"emulate_sm120", true},
                                                            {"permute_k", true},
                                                            {"scale_loaders"},
                                                            {"slice_k"},
                                                            {"burst"}});
  return kKeys;
}

FailureOr<Choices> pinsOf(const ProgramBuilder& program) {
  const auto names = llvm::map_to_vector(scheduleKeys(), [](const ScheduleKey& key) { return key.name; });
  if (failed(program.verifyScheduleKeys(names))) return failure();
  Choices pins;
  for (const StringRef name : names)
    if (const std::optional<int64_t> value = program.pinned(name)) pins[name.str()] = *value;
  return pins;
}

const Plan& DispatchTable::planFor(int64_t tokens) const {
  const ArrayRef<Range> ranges = columns.front().ranges;
  return plans[std::find_if(ranges.begin(), ranges.end() - 1, [&](const Range& each) {
                 return tokens <= each.mostTokens;
               })->plan];
}

SmallVector<int64_t> searchedSizes(const Problem& problem) {
  SmallVector<int64_t> sizes;
  if (!problem.grouping) {
    // Each size at which a tile that is worth having there can end: in steps of 8, which double at each of these.
    const std::array ends = hasManyWidths(problem) ? std::array{80, 768, 1536, 4096} : std::array{64, 256, 512, 4096};
    for (int64_t rows = 8; rows <= 8192; rows += 8 << (llvm::upper_bound(ends, rows) - ends.begin()))
      sizes.push_back(rows);
    sizes.append({16384, 32768});
    return sizes;
  }
  // The host cannot tell how many masked groups are empty.
  // Decoding is slow enough for half a wave to matter.
  for (int64_t tokens = problem.weights.decodedType ? 4 : 8;
       tokens < problem.groups && problem.layout != GroupLayout::Masked; tokens *= 2)
    sizes.push_back(tokens);
  for (const int64_t rows : {1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 2048, 4096, 8192})
    sizes.push_back(rows * problem.groups);
  return sizes;
}

llvm::Expected<DispatchTable> searchPlans(const Problem& problem, const Choices& pins) {
  SmallVector<Entrant, 0> entrants = entrantsOf(problem, pins);
  llvm::erase_if(entrants, [](const Entrant& each) { return each.candidate.needsTiming; });
  DispatchTable table = problem.target.card.rates ? byEstimates(problem, entrants) : byOrder(problem, entrants);
  if (!table.plans.empty()) return table;
  llvm::Expected<Plan> plan = Plan::make(problem, pins);
  if (!plan) return plan.takeError();
  addRange(table, problem.target.card.sms, 0, *plan);
  return table;
}

llvm::Expected<DispatchTable> firstPlan(const Problem& problem, const Choices& pins) {
  const SmallVector<Entrant, 0> entrants = entrantsOf(problem, pins, 1);
  if (entrants.empty()) return searchPlans(problem, pins);
  DispatchTable table;
  addRange(table, problem.target.card.sms, 0, entrants.front().plan);
  return table;
}

SmallVector<SmallVector<Choices, 0>> tuningCandidates(const Problem& problem, const Choices& pins,
                                                      ArrayRef<int64_t> sizes) {
  const SmallVector<Entrant, 0> entrants = entrantsOf(problem, pins);
  const bool hasRates = problem.target.card.rates.has_value();
  const SmallVector<PlanCost, 0> costs = hasRates ? costsOf(problem, entrants) : SmallVector<PlanCost, 0>();
  return llvm::map_to_vector(sizes, [&](int64_t tokens) {
    const SmallVector<double, 0> regrets =
        hasRates ? regretsAt(problem, entrants, costs, tokens, problem.target.card.sms) : SmallVector<double, 0>();
    SmallVector<Choices, 0> worthTiming;
    SmallVector<const Plan*> seen;
    for (const auto [index, entrant] : llvm::enumerate(entrants)) {
      // Without estimates, the plans of the neighbouring sizes have a chance too.
      const int64_t rows = rowsOfGroupAt(problem, tokens);
      const bool hasChance = regrets.empty() ? entrant.candidate.leastRows <= 2 * rows &&
                                                   (entrant.plan.tokens() >= 64 || rows <= 2 * entrant.plan.tokens())
                                             : regrets[index] <= kWorthTiming;
      if (!hasChance || llvm::any_of(seen, [&](const Plan* plan) { return *plan == entrant.plan; })) continue;
      Choices choices = entrant.candidate.choices;
      std::erase_if(choices, [&](const auto& choice) { return pins.contains(choice.first); });
      seen.push_back(&entrant.plan);
      if (!choices.empty()) worthTiming.push_back(std::move(choices));
    }
    return worthTiming;
  });
}

}  // namespace warpsmith::matmul
