#pragma once

#include "lowering/schedule/matmul/plan.h"

namespace warpsmith::matmul {

/// The rows of a group, and how many groups have any.
struct Load {
  int64_t rows = 0, groups = 1;
  /// Whether every tile can copy its token scales.
  bool copiesScales = false;
};

/// A rough time in clocks on the target's card, which must have rates. It is good enough to rank plans.
double estimateClocks(const Problem& problem, const Plan& plan, Load load);

}  // namespace warpsmith::matmul
