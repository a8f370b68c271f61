#pragma once

#include "lowering/schedule/rows/row_work.h"

namespace warpsmith {

/// Reads a kernel as row-wise work that makes keys, one counting sort, and row-wise work that uses its places.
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
  /// The keys and those outputs, the elements in the widest row behind them, and how their loops step.
  SmallVector<Value> keyRoots;
  int64_t keyWidth = 1;
  int64_t keyLoopStep = 1;
  /// The outputs of which a block writes one row: wide ones, and those that need the row's places, as a scatter does.
  SmallVector<const fuse::Port*> rowOutputs;
  /// The outputs without rows, such as the buckets' offsets and counts.
  SmallVector<const fuse::Port*> bucketOutputs;
};

}  // namespace warpsmith
