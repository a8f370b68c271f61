#pragma once

#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// Reads a kernel as row-wise work that makes keys, one counting sort, and row-wise work that is scattered by it.
struct SortPlan {
  /// Reports the first op that does not fit.
  static FailureOr<SortPlan> make(ProgramBuilder& program);

  fuse::CountingSortOp sort;
  fuse::NamedSize rows;
  int64_t keysPerRow = 0;
  int64_t buckets = 0;
  int64_t align = 1;

  /// The outputs that need no sort, and are written with the keys.
  SmallVector<const fuse::Port*> keyOutputs;
  /// All that those and the keys depend on, and the elements in its widest row.
  SmallVector<Value> keyValues;
  int64_t keyWidth = 1;
  /// The outputs that are scattered, and all that their sources depend on.
  SmallVector<const fuse::Port*> scattered;
  SmallVector<Value> rowValues;
};

}  // namespace warpsmith
