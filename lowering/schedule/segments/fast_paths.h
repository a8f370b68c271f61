#pragma once

#include "lowering/schedule/segments/segment_tiling.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// A launch for the usual call, which takes the place of a variant's general one. Its tensors are compact and the host
/// knows about how long the rows are, so that little but the row's own work is left. A block has one row.
struct FastPath {
  /// It is for rows of so many items. Where each row has its own number, it is for any.
  int64_t least = 0;
  int64_t most = INT32_MAX;
  /// And for launches of at most so many warps a multiprocessor. 0 is any number.
  int64_t mostWarpsPerSm = 0;
  int64_t warps = 4;
  int64_t runBytes = 16;
  /// What `fitTiling` is to complete. Its `itemWarps` is 1, or all the warps.
  SegmentTiling wanted;
};

/// How many rows a variant is meant for.
enum class SegmentBatch : uint8_t { Few, Some, Many };

ArrayRef<FastPath> fastPathsFor(const SegmentPlan& plan, SegmentBatch batch);

/// Those that the kernel's ports allow, as cases of a choice. No two may be for the same number of items.
SmallVector<LaunchCase> casesOf(ProgramBuilder& host, const SegmentPlan& plan, ArrayRef<FastPath> fastPaths);

}  // namespace warpsmith
