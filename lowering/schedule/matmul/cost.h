#pragma once

#include "lowering/schedule/matmul/plan.h"

namespace warpsmith::matmul {

/// The multiprocessors of the cards that plans are chosen for: an H100 or an H200. A launch uses all that it finds.
inline constexpr int64_t kUsualSms = 132;

/// Clusters of four or more leave some out.
inline int64_t usableSms(int64_t cluster) { return cluster >= 4 ? 120 : kUsualSms; }

/// The rows of a group, and how many groups have any.
struct Load {
  int64_t rows, groups;
  /// Whether every tile can copy its token scales.
  bool copiesScales = false;
};

/// A rough time in clocks, good enough to rank plans.
double estimateClocks(const Problem& problem, const Plan& plan, Load load);

}  // namespace warpsmith::matmul
