// Operand and scale staging. The loaders are single warps that take turns at filling stages: TMA brings the codes, and
// ordinary loads the scales, so that these may have any strides and storage.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// A host number that is 0 if each `run` of a row's scale bytes is one aligned word.
Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t run);

/// The role of the loader with this number.
void loadStages(const Context& context, Value loader, Value queue, Value ring);

/// Fills a stage of their ring with the weight scales that cover all of k.
void stageLastScales(const Context& context, const WorkItem& item, Value cursor);

}  // namespace warpsmith::matmul
