// The tile scheduler: one warp finds the block's tiles and queues them, so no other role knows of group layouts.
// Without a queue, which a dense product does not need, each role works out its tiles and starts sooner.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// How many clusters to launch, as a host value.
Value countClusters(ProgramBuilder& host, const Problem& problem, const Plan& plan);
/// A host condition.
Value mayTakeSeveralWaves(ProgramBuilder& host, const Problem& problem, const Plan& plan);

/// TMA takes longer to fill a row with zeros than to load it. So the last tile of a dense product moves back until it
/// ends with the tensor, and writes some rows a second time, with the same bits.
bool movesLastTileBack(const Problem& problem, const Plan& plan);

/// The tile scheduler's role. If `onlyIf` is given, it queues nothing unless that holds. `afterLastTile` runs
/// when the last tile is in the queue, if there is one.
void scheduleTiles(const Context& context, function_ref<Value(const Context&)> onlyIf,
                   function_ref<void()> afterLastTile);

/// Prefetches the weights of the tile that this block takes first if each group has one tile of tokens.
void prefetchLikelyTile(const Context& context);

using WorkItemBody = function_ref<Values(const WorkItem&, ValueRange carried)>;
/// Runs `body` for each of the block's tiles.
void forEachWorkItem(const Context& context, ValueRange carried, WorkItemBody body);

/// The rows from `first` up to `first` + `count` of one group. These are scalars, or tiles of them.
struct RowRange {
  Value group, first, count;
};

/// The rows of a group, in the masked or the offsets layout. Whatever the device holds, it lies inside the tensors.
RowRange rowsOfGroup(const Context& context, Value group);

/// Elements of the grouping input, or 0 where `index` is not below `limit`.
Value loadGrouping(const Context& context, Value index, fuse::Operand limit);

/// The item with its group, rows and columns as its `record` has them.
WorkItem readFields(fuse::Builder& b, WorkItem item);

}  // namespace warpsmith::matmul
