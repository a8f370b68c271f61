#pragma once

#include "lowering/schedule/rows/row_work.h"

namespace warpsmith {

/// Outputs that have the same rows, and so are written by the same blocks.
struct RowGroup {
  /// Outputs that a block writes in the same nest of loops.
  struct Nest {
    /// In the order in which they are ready, which frees their registers early.
    SmallVector<const fuse::Port*> outputs;
    /// The dimensions that it loops over, outermost first. Mostly none.
    SmallVector<int64_t> loopDims;

    /// What is stored for the first output.
    [[nodiscard]] Value value() const { return Destination::of(outputs.front()->value).value; }
  };

  /// The dimensions of the first nest's value that make the rows.
  SmallVector<int64_t> rowDims;
  /// One without loops comes last.
  SmallVector<Nest> nests;
};

SmallVector<RowGroup> findRowGroups(const ProgramBuilder& program, const RowWork& work);

/// The work's overwrites, and as a hazard between blocks each one whose input another group or loop reads.
SmallVector<Overwrite> overwritesAmong(ArrayRef<RowGroup> groups, const RowWork& work);

}  // namespace warpsmith
