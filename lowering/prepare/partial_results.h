// A reduction or a top-k of long lines, in two steps: a result for each chunk of a line, and their combination.
#pragma once

#include "dialects/fuse/builder.h"

namespace warpsmith {

/// Up to here one block selects in two steps, which is as fast as two selections from group maxima.
inline constexpr int64_t kMostKeysOfOneBlock = 32768;

/// The unit attribute of the ops that combine partial results.
inline constexpr StringLiteral kCombines = "combines";

/// The maximum m of a sum of exp(x - m) along the same lines, or null. The two need only one pass over x.
fuse::ReduceOp maximumOfSoftmax(Operation* sum);

/// Replaces `ops`, which work along lines of one shape and come in the kernel's order. Returns the partial results,
/// for a stage to keep.
SmallVector<Value> replaceByPartialResults(ArrayRef<Operation*> ops);

}  // namespace warpsmith
