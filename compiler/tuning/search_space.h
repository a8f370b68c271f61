#pragma once

#include <limits>

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// Keys of `schedule`, and the sizes at which they have a chance.
struct ScheduleCandidate {
  SmallVector<NamedAttribute> pins;
  int64_t least = 1;
  int64_t most = std::numeric_limits<int64_t>::max();
};

struct SearchSpace {
  /// The values of the kernel's one dynamic size at which it is timed, rising.
  SmallVector<int64_t> sizes;
  /// Some may not fit the kernel or the target. Empty for a kernel that is not tuned.
  SmallVector<ScheduleCandidate> candidates;
};

SearchSpace searchSpaceOf(fuse::KernelOp kernel);

}  // namespace warpsmith
