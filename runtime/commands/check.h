// A kernel's inputs with the outputs they should give: what `verify` runs and saves, and `check` runs again.
#pragma once

#include <ostream>
#include <span>
#include <string>

#include "runtime/commands/comparison.h"
#include "runtime/commands/host_run.h"

namespace warpsmith {

struct CheckCase {
  std::string kernel;
  /// Tells one kernel's cases apart, such as "T=37".
  std::string label;
  HostTensors inputs;
  HostTensors expected;
  /// For each output, how far each of its elements may be off. See `compareTensors`.
  HostTensors bounds;
};

/// Runs the case on every variant that takes it, and prints one line with each output's worst error. Returns whether it
/// passed. With `withStrides`, a variant gets the least regular spacing that it takes.
bool runCheckCase(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides, std::ostream& out);

/// Writes the folder that `warpsmith-run check BUNDLE FOLDER` reads.
absl::Status saveCheckCases(const std::string& folder, std::span<const CheckCase> cases);
absl::StatusOr<std::vector<CheckCase>> loadCheckCases(const std::string& folder);

}  // namespace warpsmith
