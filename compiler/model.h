#pragma once

#include "kernels_spec/models/plan.h"
#include "lowering/target.h"

namespace warpsmith {

/// Plans the model at `path`. A kernel that one of the targets cannot run is a gap, with the compiler's own reason.
FailureOr<Plan> planFor(StringAttr path, Parallelism parallelism, ArrayRef<Target> targets);

}  // namespace warpsmith
