#pragma once

#include "lowering/schedule/rows/row_work.h"

namespace warpsmith {

/// Reads a kernel as row-wise work that makes keys, one counting sort, and row-wise work that uses its places.
struct SortPlan {
  /// Reports the first op that does not fit.
  static FailureOr<SortPlan> make(ProgramBuilder& program);

  /// What a block writes one row of.
  [[nodiscard]] SmallVector<const fuse::Port*> rowOutputs() const {
    return llvm::to_vector(llvm::concat<const fuse::Port* const>(placedOutputs, wideOutputs));
  }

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
  /// The outputs that need their row's places, as a scatter does, but for the places themselves.
  SmallVector<const fuse::Port*> placedOutputs;
  /// The wide outputs that have nothing to do with the keys or the sort.
  SmallVector<const fuse::Port*> wideOutputs;
  /// The outputs without rows, such as the buckets' offsets and counts.
  SmallVector<const fuse::Port*> bucketOutputs;
};

}  // namespace warpsmith
