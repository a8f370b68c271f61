#pragma once

#include "dialects/host/ops.h"
#include "dialects/tile/ops.h"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/pipeline_ops.typedef-decls.inc"

namespace warpsmith::tile {

inline constexpr int64_t kWarpgroupWarps = 4;
inline constexpr int64_t kWarpgroupThreads = kWarpgroupWarps * kLanes;
/// The rows of a product that one warpgroup holds.
inline constexpr int64_t kWarpgroupRows = 64;

SmallVector<Type> buffersOf(Type ring);

/// How the tensor cores hold a product of 64 rows a warpgroup. An `a` in registers has its threads placed likewise.
Layout accumulatorLayout(int64_t warpgroups, int64_t columns);

}  // namespace warpsmith::tile

#define GET_OP_CLASSES
#include "dialects/tile/pipeline_ops.op-decls.inc"

namespace warpsmith::tile {

/// What the uses of a ring imply for its barriers.
struct RingTraffic {
  explicit RingTraffic(Value ring);

  /// The bytes that reach one stage asynchronously.
  int64_t bytes = 0;
  /// The warps of one block that release each stage after reading it.
  int64_t readers = 0;
  /// Other blocks write to the ring, so a stage is free only once the whole cluster has released it.
  bool crossesBlocks = false;
};

/// Null if there is none.
ReleaseOp releaseOf(AcquireOp acquire);

/// `product` is f32, in the layout `accumulatorLayout`.
LogicalResult verifyAccumulator(Operation* op, RankedTensorType product);

/// How many warps hold each piece of a store.
int64_t warpsOfPiece(const Layout& layout, BufferType piece);

}  // namespace warpsmith::tile
