// Whether strided views share memory. Nothing here allocates.
#pragma once

#include "runtime/core/frame.h"

namespace warpsmith {

inline bool spansIntersect(const BoundArgument& a, const BoundArgument& b) {
  return a.word < b.word + b.spanBytes && b.word < a.word + a.spanBytes;
}

/// Exact for views that interleave, such as column slices of one matrix. A pair too tangled to decide in a few
/// microseconds counts as overlapping.
bool overlap(const BoundArgument& a, const BoundArgument& b);

bool sameView(const BoundArgument& a, const BoundArgument& b);

/// Whether each axis steps over all of those with smaller strides, so that no two elements coincide.
bool hasDistinctElements(const BoundArgument& tensor);

}  // namespace warpsmith
