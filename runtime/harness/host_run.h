// Runs a kernel on tensors that start and end in ordinary memory.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/core/bundle.h"
#include "runtime/harness/arrangement.h"

namespace warpsmith {

struct HostRunResult {
  HostTensors outputs;
  std::string variant;
  std::vector<PlannedLaunch> launches;
};

/// Copies each input to an allocation of its own, launches, and returns the outputs.
/// An output that is among `inputs` starts with those contents, and otherwise with zeros.
/// A scalar is a tensor of one element. `variant` forces one by its index.
/// The status is InvalidArgument only if the kernel does not take the call.
absl::StatusOr<HostRunResult> runOnHostTensors(const Kernel& unforced, const HostTensors& inputs, DLDevice device,
                                               std::optional<uint32_t> variant = std::nullopt,
                                               const Arrangement& arrangement = {});

}  // namespace warpsmith
