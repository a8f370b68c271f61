// `--device`: where a command runs its kernels.
#pragma once

#include "runtime/commands/command_line.h"
#include "runtime/core/bundle.h"

namespace warpsmith {

Flag deviceFlag();

struct RunDevice {
  DLDevice device;
  /// For the user, such as "cuda:0 (NVIDIA H200)" or "the simulator".
  std::string description;
  /// Keeps a GPU's context alive from one run to the next. Making one takes up to a second.
  std::shared_ptr<cu::PrimaryContext> context;
};

/// From the text of `--device`. Without one, the first GPU that the bundle fits, or else the simulator.
absl::StatusOr<RunDevice> chooseDevice(const Bundle& bundle, std::string_view flag);

}  // namespace warpsmith
