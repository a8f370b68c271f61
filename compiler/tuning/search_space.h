#pragma once

#include "dialects/fuse/ops.h"
#include "lowering/target.h"

namespace warpsmith {

/// Keys of `schedule`, and the sizes at which they have a chance.
struct ScheduleCandidate {
  SmallVector<NamedAttribute> pins;
  SmallVector<int64_t> sizes;
};

/// Of one launch of a kernel: its only one, or one of its stages.
struct SearchSpace {
  /// Empty for a kernel without stages.
  std::string stage;
  /// The values of the kernel's first dynamic size at which it is timed, rising.
  SmallVector<int64_t> sizes;
  /// Some may not fit the kernel or the target.
  SmallVector<ScheduleCandidate> candidates;
};

/// One for each part of the kernel that can be tuned.
FailureOr<SmallVector<SearchSpace, 1>> searchSpacesOf(fuse::KernelOp kernel, const Target& target);

}  // namespace warpsmith
