// The tile scheduler: one warp finds the block's tiles and queues them. No other role knows of group layouts.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// How many clusters to launch, as a host value.
Value countClusters(ProgramBuilder& host, const Problem& problem, const Plan& plan);

/// The tile scheduler's role. If `onlyIf` is given, it queues nothing unless that holds.
void scheduleTiles(const Context& context, function_ref<Value(const Context&)> onlyIf);

/// Runs `body` for each queued tile.
void forEachWorkItem(const Context& context, ValueRange carried,
                     function_ref<Values(const WorkItem&, ValueRange carried)> body);

/// The rows from `first` up to `first` + `count` of one group. These are scalars, or tiles of them.
struct RowRange {
  Value group, first, count;
};

/// The rows of a group, in the masked or the offsets layout. Whatever the device holds, it lies inside the tensors.
RowRange rowsOfGroup(const Context& context, Value group);

/// Elements of the grouping input, or 0 where `index` is not below `limit`.
Value loadGrouping(const Context& context, Value index, fuse::Operand limit);

}  // namespace warpsmith::matmul
