#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// Whether a reduction runs over a dynamic number of tokens whose rows are too wide for one loop to take many at once.
bool isWideTokenSum(fuse::ReduceOp reduce);

/// Makes it reduce the results of chunks of tokens, and returns those. In a stage of their own, they use all SMs.
Value splitTokenSum(fuse::ReduceOp reduce);

}  // namespace warpsmith
