// Evaluates a kernel's expression table for a call that is never made, on a device that need not exist.
#pragma once

#include <memory>

#include "runtime/harness/arrangement.h"

namespace warpsmith {

/// The defaults are the simulator's.
struct DeviceTraits {
  int64_t smCount = 8;
  bool hasMulticast = true;
};

struct LaunchId {
  uint32_t variant = 0;
  uint32_t launch = 0;

  auto operator<=>(const LaunchId&) const = default;
};

const fb::Launch& launchAt(const Kernel& kernel, LaunchId id);

/// One call at a time: `bind` its arguments, `evaluate` it under any number of options, and ask about each.
class DryRun {
 public:
  DryRun(const Kernel& kernel, DeviceTraits device);

  absl::Status bind(Values values);
  /// Of one rank's tensors, outputs included, only the shapes are read. A scalar that has no bytes is 1.
  absl::Status bind(const HostTensors& tensors, const Arrangement& arrangement);
  /// For a collective: the `max_tokens` that its group needs.
  int64_t groupRows() const { return group_[fb::GroupField::MaxRows]; }

  /// Returns whether the preconditions hold.
  bool evaluate(uint32_t smLimit, const ForcedOptions& forced);
  /// 0 if the launch is left out, or if its variant does not take the call.
  int64_t blocks(LaunchId id) const;

 private:
  void fitGroup();

  const Kernel& kernel_;
  DeviceTraits device_;
  Stage table_;
  GroupNumbers group_;
  std::unique_ptr<Frame> frame_ = std::make_unique<Frame>();
};

}  // namespace warpsmith
