// Runs all ranks of a collective kernel on one device, each on a stream of its own.
#pragma once

#include "runtime/harness/device_memory.h"
#include "runtime/harness/host_run.h"

namespace warpsmith {

/// As `runOnHostTensors`, but every tensor has a leading rank dimension. A scalar may also be one value for all ranks.
absl::StatusOr<HostRunResult> runRanks(const Kernel& kernel, const HostTensors& inputs, DeviceSession& session,
                                       const LaunchOptions& options, const Arrangement& arrangement);

absl::StatusOr<HostTensors> tensorsOfRank(const Kernel& kernel, const HostTensors& stacked, size_t rank);

/// Adds one rank's tensors to those of the ranks before it.
void appendRank(HostTensors& stacked, const HostTensors& rank);

}  // namespace warpsmith
