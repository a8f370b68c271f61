#pragma once

#include "dialects/host/ops.h"
#include "dialects/tile/mma_atom.h"

#define GET_ATTRDEF_CLASSES
#include "dialects/tile/pipeline_ops.attrdef-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/pipeline_ops.typedef-decls.inc"

namespace warpsmith::tile {

/// The order in which tile.unpack takes a word's nibbles across its halves.
inline constexpr std::array<int64_t, 8> kAcrossHalves = {0, 4, 1, 5, 2, 6, 3, 7};

SmallVector<Type> buffersOf(Type ring);

}  // namespace warpsmith::tile

#define GET_OP_CLASSES
#include "dialects/tile/pipeline_ops.op-decls.inc"

namespace warpsmith::tile {

/// What the uses of a ring imply for its barriers.
struct RingTraffic {
  explicit RingTraffic(Value ring);

  /// The bytes that a tile.cluster_sum sends to each block.
  int64_t summedBytes = 0;
  /// The warps that each fill some of a stage.
  int64_t fillers = 0;
  /// The warps of one block that release each stage after reading it.
  int64_t readers = 0;
  /// Other blocks write to the ring, so a stage is free only once the whole cluster has released it.
  bool crossesBlocks = false;
  /// The side on which the issuer of tcgen05 ops uses it, if any.
  std::optional<Side> issuerSide;
};

/// Null if there is none.
ReleaseOp releaseOf(AcquireOp acquire);

/// Whether this op starts a product that runs in the background.
inline bool startsAsyncMma(Operation* op) {
  return op->getNumResults() == 1 && isa<InFlightType>(op->getResultTypes()[0]);
}

/// A matrix of `shape` at `origin` lies in `whole`, each of whose elements counts `repeat` times.
LogicalResult verifyInside(Operation* op, RankedTensorType whole, ArrayRef<int64_t> origin,
                           std::array<int64_t, 2> shape, ArrayRef<int64_t> repeat = {1, 1});

/// `product` is f32, in the layout `accumulatorLayout`.
LogicalResult verifyAccumulator(Operation* op, RankedTensorType product);

/// How one warp holds a vector of `size`, an element in each lane at a time.
inline Layout laneLayout(int64_t size) { return Layout({{Axis::Lane, kLanes, 0}}).resized(0, size); }

/// How many warps hold each piece of a store.
int64_t warpsOfPiece(const Layout& layout, BufferType piece);

}  // namespace warpsmith::tile
