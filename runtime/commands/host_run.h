// Runs a kernel on tensors that start and end in ordinary memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/commands/arrangement.h"
#include "runtime/core/bundle.h"

namespace warpsmith {

struct RunDevice {
  DLDevice device;
  /// For the user, such as "cuda:0 (NVIDIA H200)" or "the simulator".
  std::string description;
  /// Keeps a GPU's context alive from one run to the next. Making one takes up to a second.
  std::shared_ptr<cu::PrimaryContext> context;
};

/// From the text of `--device`. Without one, the first GPU that the bundle fits, or else the simulator.
absl::StatusOr<RunDevice> chooseDevice(const Bundle& bundle, std::string_view flag);

struct HostRunResult {
  HostTensors outputs;
  std::string variant;
};

/// Copies each input to an allocation of its own, launches, and returns the outputs.
/// An output that is among `inputs` starts with those contents, and otherwise with zeros.
/// A scalar is a tensor of one element. `variant` forces one by its index.
/// The status is InvalidArgument only if the kernel does not take the call.
absl::StatusOr<HostRunResult> runOnHostTensors(const Kernel& kernel, const HostTensors& inputs, DLDevice device,
                                               std::optional<uint32_t> variant = std::nullopt,
                                               const Arrangement& arrangement = {});

}  // namespace warpsmith
