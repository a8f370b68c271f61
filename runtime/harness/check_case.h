// A kernel's inputs with the outputs they should give: what `verify` runs and saves, and `check` runs again.
#pragma once

#include <string>

#include "runtime/harness/comparison.h"
#include "runtime/harness/host_run.h"
#include "runtime/harness/launch_search.h"

namespace warpsmith {

struct CheckCase {
  std::string kernel;
  /// Tells one kernel's cases apart, such as "T=37".
  std::string label;
  /// With what the outputs hold before the call.
  HostTensors inputs;
  HostTensors expected;
  /// For each output, how far each of its elements may be off. See `compareTensors`.
  HostTensors bounds;
};

/// What a kernel's cases have run so far.
struct Coverage {
  /// For each launch that the device can run, the cases that started it.
  std::map<LaunchId, int> cases;
  /// Those that have met `Goal::Iterate`.
  LaunchSet iterated;
};

struct CheckOptions {
  DLDevice device{};
  DeviceTraits traits;
  /// Adds irregular spacings.
  bool withStrides = false;
};

struct CaseResult {
  int variants = 0;
  /// For each output.
  std::map<std::string, Comparison> worst;
};

/// Runs the case on every variant that takes it, also in place and without the optional outputs, and then on the
/// launches that `coverage` still lacks. A wrong output is an error.
absl::StatusOr<CaseResult> runCheckCase(const Kernel& kernel, const CheckCase& check, const CheckOptions& options,
                                        Coverage& coverage);

}  // namespace warpsmith
