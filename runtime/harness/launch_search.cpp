#include "runtime/harness/launch_search.h"

#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

/// The least regular comes first: a launch that takes any strides should be seen to heed them.
constexpr std::array kSpacings = {Spacing::Transposed, Spacing::Shifted, Spacing::Padded, Spacing::Compact};
/// Bounds the search in a bundle whose overrides all bear on one launch.
constexpr size_t kMostCombinations = 4096;

std::vector<ForcedOptions> waysToSteer(const fb::Kernel& kernel, const fb::Launch& launch) {
  const ExpressionSet read = entriesBehind(kernel, {launch.grid_exprs()->data(), launch.grid_exprs()->size()});
  std::vector<ForcedOptions> ways(1);
  for (uint32_t index = 0; index < orEmpty(kernel.overrides()).size(); ++index) {
    const fb::Override& choice = *kernel.overrides()->Get(index);
    if (!read[choice.expr()]) continue;
    const size_t earlier = ways.size();
    for (uint32_t option = 0; option < choice.options()->size() && ways.size() < kMostCombinations; ++option) {
      for (size_t way = 0; way < earlier; ++way) ways.emplace_back(ForcedOptions(ways[way]))[index] = option;
    }
  }
  return ways;
}

}  // namespace

LaunchSet launchesOf(const Kernel& kernel) {
  LaunchSet all;
  for (uint32_t variant = 0; variant < kernel.stored().variants()->size(); ++variant) {
    for (uint32_t launch = 0; launch < kernel.stored().variants()->Get(variant)->launches()->size(); ++launch)
      all.insert({variant, launch});
  }
  return all;
}

LaunchSearch::LaunchSearch(const Kernel& kernel, DeviceTraits device)
    : kernel_(kernel), dryRun_(kernel, device), smLimits_{0, 1} {
  // Cases are chosen for the simulator's count, wherever they then run.
  if (const int64_t usual = DeviceTraits().smCount; device.smCount > usual) smLimits_.push_back(usual);
  for (const LaunchId id : launchesOf(kernel)) steering_[id] = waysToSteer(kernel.stored(), launchAt(kernel, id));
}

std::vector<FoundCall> LaunchSearch::cover(const HostTensors& tensors, LaunchSet wanted, Goal goal) {
  std::vector<FoundCall> calls;
  const auto addCalls = [&](const Arrangement& arrangement) {
    while (!wanted.empty()) {
      FoundCall call = bestCall(arrangement, wanted, goal);
      if (call.reached.empty()) return;
      for (const LaunchId id : call.reached) wanted.erase(id);
      calls.push_back(std::move(call));
    }
  };
  const bool hasOptionalOutputs = std::ranges::any_of(kernel_.signature().arguments(), isOptionalOutput);
  for (const bool withOptionalOutputs : {true, false}) {
    for (const Spacing spacing : kSpacings) {
      Arrangement arrangement{.usual = spacing, .withOptionalOutputs = withOptionalOutputs};
      if (wanted.empty() || !dryRun_.bind(tensors, arrangement).ok()) continue;
      for (const uint32_t smLimit : smLimits_) {
        arrangement.smLimit = smLimit;
        if (goal == Goal::Start || smLimit == 1) addCalls(arrangement);
      }
    }
    if (!hasOptionalOutputs) break;
  }
  return calls;
}

FoundCall LaunchSearch::bestCall(const Arrangement& arrangement, const LaunchSet& wanted, Goal goal) {
  FoundCall best{.arrangement = arrangement};
  for (const LaunchId id : wanted) {
    if (!best.reached.empty() && (id.variant != best.variant || best.reached.contains(id))) continue;
    for (const ForcedOptions& way : steering_.at(id)) {
      FoundCall call{id.variant, best.arrangement};
      call.arrangement.forced.insert(way.begin(), way.end());
      findReached(call, wanted, goal);
      if (!call.reached.contains(id) || call.reached.size() <= best.reached.size()) continue;
      best = std::move(call);
      break;
    }
  }
  return best;
}

void LaunchSearch::findReached(FoundCall& call, const LaunchSet& wanted, Goal goal) {
  if (!dryRun_.evaluate(call.arrangement.smLimit, call.arrangement.forced)) return;
  std::map<LaunchId, int64_t> started;
  for (const LaunchId id : wanted) {
    if (id.variant == call.variant && dryRun_.blocks(id) > 0) started[id] = dryRun_.blocks(id);
  }
  if (goal == Goal::Iterate) dryRun_.evaluate(0, call.arrangement.forced);
  for (const auto [id, blocks] : started) {
    if (goal == Goal::Start || blocks < dryRun_.blocks(id)) call.reached.insert(id);
  }
}

}  // namespace warpsmith
