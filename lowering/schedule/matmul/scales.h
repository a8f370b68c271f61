// Brings the scales into shared memory, as the f32 or bf16 factors that the consumers apply.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// A host number that is 0 if each `run` of a row's scale bytes is one aligned word.
Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t run);

/// A host number that is 0 if the rows of f32 scales are neighbours, in columns that are aligned for a bulk copy.
Value copyFault(ProgramBuilder& host, const fuse::Port& port);

/// Fills the scale buffers of one tile's stages.
class StageScales {
 public:
  StageScales(const Context& context, const WorkItem& item);

  void fill(Value k, const Stage& stage) const;

 private:
  const Context* c_;
  WorkItem item_;
  /// Whether each column of the tile's token scales is one aligned run of bytes inside the tensor. Null if the plan
  /// never copies them.
  Value canCopy_;
  Value firstColumn_, columnBytes_;
};

/// Fills a stage of their ring with the weight scales of a whole tile.
void stageTileScales(const Context& context, const WorkItem& item, Value cursor);

}  // namespace warpsmith::matmul
