// A kernel's inputs with the outputs they should give: what `verify` runs and saves, and `check` runs again.
#pragma once

#include <ostream>
#include <string>

#include "runtime/commands/comparison.h"
#include "runtime/commands/host_run.h"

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

/// Runs the case on every variant that takes it, also in place and without the optional outputs. `withStrides` adds
/// irregular spacings. Prints one line with each output's worst error, and returns whether the case passed.
bool runCheckCase(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides, std::ostream& out);

}  // namespace warpsmith
