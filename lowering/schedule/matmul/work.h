// Work distribution. One warp, the dispatcher, finds the block's tiles and queues them; no other role knows of layouts.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// A host bound on the tiles, or on the pairs of them that a multicast cluster takes. Contiguous runs that are not
/// aligned as usual can make more.
Value mostWorkItems(ProgramBuilder& host, const Problem& problem, const Plan& plan);

/// The dispatcher's role. With `isRepair` it queues nothing unless a flag in the workspace is set.
void dispatchWork(const Context& context, Value queue, bool isRepair);

/// Runs `body` for each queued tile.
void forEachWorkItem(const Context& context, Value queue, ValueRange carried,
                     function_ref<Values(const WorkItem&, ValueRange carried)> body);

/// The rows from `first` up to `first` + `count` of one group. These are scalars, or tiles of them.
struct Segment {
  Value group, first, count;
};

/// The segment of a group, in the masked or the offsets layout. Whatever the device holds, it lies inside the tensors.
Segment segmentOfGroup(const Context& context, Value group);

/// Elements of the grouping input, or 0 where `index` is not below `limit`.
Value loadGrouping(const Context& context, Value index, fuse::Operand limit);

}  // namespace warpsmith::matmul
