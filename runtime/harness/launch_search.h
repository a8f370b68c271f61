// Looks for a way to call a kernel, on tensors of given shapes, that starts launches which an ordinary call leaves out.
#pragma once

#include <set>

#include "runtime/harness/dry_run.h"

namespace warpsmith {

using LaunchSet = std::set<LaunchId>;

LaunchSet launchesOf(const Kernel& kernel);

enum class Goal : uint8_t {
  Start,
  /// Start on one multiprocessor, with a grid that this makes smaller, so that a persistent loop iterates.
  Iterate,
};

struct FoundCall {
  uint32_t variant = 0;
  Arrangement arrangement;
  /// Those of the wanted launches for which it meets the goal.
  LaunchSet reached;
};

/// It varies the spacing of the tensors, the optional outputs, the SM limit and the kernel's overrides.
class LaunchSearch {
 public:
  LaunchSearch(const Kernel& kernel, DeviceTraits device);

  /// Calls that together reach as many of `wanted` as any can. `tensors` is as for `DryRun::bind`.
  std::vector<FoundCall> cover(const HostTensors& tensors, LaunchSet wanted, Goal goal = Goal::Start);

 private:
  /// For the tensors that are bound: forces options until no more of one variant's launches are gained.
  FoundCall bestCall(const Arrangement& arrangement, const LaunchSet& wanted, Goal goal);
  void findReached(FoundCall& call, const LaunchSet& wanted, Goal goal);

  const Kernel& kernel_;
  DryRun dryRun_;
  std::vector<uint32_t> smLimits_;
  /// For each launch, every way to force the overrides that its grid depends on. The first forces none.
  std::map<LaunchId, std::vector<ForcedOptions>> steering_;
};

}  // namespace warpsmith
