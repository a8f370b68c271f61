#pragma once

#include "lowering/schedule/segments/segment_plan.h"

namespace warpsmith {

/// How the items, heads and columns of one row are dealt to warps, lanes and registers.
struct SegmentTiling {
  /// Neighbouring columns that a lane takes at a time, and how many such runs it holds.
  int64_t run = 1;
  int64_t runs = 1;
  /// The lanes that differ in their columns, and those that differ in their item. The rest differ in their head.
  int64_t columnLanes = 1;
  int64_t itemLanes = 1;
  int64_t itemWarps = 1;
  /// How many items a lane reads at once.
  int64_t unroll = 1;
  /// Whether the host has made sure that every tile of heads is full.
  bool dividesHeads = false;

  /// The size of a tile along Item, Head or Column.
  [[nodiscard]] int64_t size(LoopAxis axis) const;
  /// About how many registers a thread needs.
  [[nodiscard]] int64_t registers(const SegmentPlan& plan) const;
};

/// Completes `wanted` with a run of at most `runBytes` and the column lanes. It may get fewer runs.
SegmentTiling fitTiling(const SegmentPlan& plan, SegmentTiling wanted, int64_t runBytes = 16);

}  // namespace warpsmith
