// The data of tile.cluster_sum, which goes through distributed shared memory. Its barriers are those of a ring.
#pragma once

#include "lowering/threads/pipeline.h"

namespace warpsmith {

/// What goes to another block counts towards that block's mbarrier at `full`.
void sendParts(ThreadEmitter& emitter, tile::ClusterSumOp op, Value full);
/// Binds the sums, once all parts have arrived.
void addParts(ThreadEmitter& emitter, tile::ClusterSumOp op);

}  // namespace warpsmith
