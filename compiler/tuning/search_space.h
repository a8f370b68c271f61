#pragma once

#include "dialects/fuse/ops.h"
#include "lowering/target.h"

namespace warpsmith {

/// Keys of `schedule`, and the sizes at which they have a chance.
struct ScheduleCandidate {
  SmallVector<NamedAttribute> pins;
  SmallVector<int64_t> sizes;
};

struct SearchSpace {
  /// The values of the kernel's one dynamic size at which it is timed, rising.
  SmallVector<int64_t> sizes;
  /// Some may not fit the kernel or the target. Empty for a kernel that is not tuned.
  SmallVector<ScheduleCandidate> candidates;
};

FailureOr<SearchSpace> searchSpaceOf(fuse::KernelOp kernel, const Target& target);

}  // namespace warpsmith
