// What the parts of the schedule share while they write one entry point.
#pragma once

#include "lowering/control_flow.h"
#include "lowering/schedule/matmul/buffers.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/seeds.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith::matmul {

/// One tile of the product, as i32 scalars.
struct WorkItem {
  /// -1 when the work is done.
  Value group;
  /// The first token, and how many of the tile's belong to the group.
  Value row, rows;
  /// The first weight, within a band.
  Value column;
  /// Not 0 if the cluster's blocks all want this tile: of one operand for multicast, or of the product for stream-K.
  Value together;
  /// Its place in the queue.
  Value cursor;
  /// Its buffer there, if it has one.
  Value record;
  /// How many tiles the block has taken before. Null in a plan without an issuer.
  Value number;
  /// In a producer, its buffers of `Rings::statistics`.
  Values statistics;
};

/// The one object of a part that has no state.
template <class Part>
const Part& instanceOf() {
  static const Part part;
  return part;
}

Value cursorAt(fuse::Builder& b, fuse::Operand stage);
Value advance(fuse::Builder& b, Value ring, Value cursor, int64_t steps);
/// The buffers of a stage of a ring.
ValueRange acquire(fuse::Builder& b, tile::Side side, Value ring, Value cursor, bool shared = false);
Value extremeOf(fuse::Builder& b, fuse::Combiner combiner, Value tile);

inline constexpr int64_t kTmaAlignment = 16;
using tile::kScalesInWord;

/// A port's stride in bytes. A single row of FP6 may have any length, so there it is rounded up to one that TMA takes.
Value tmaStride(ProgramBuilder& host, const fuse::Port& port, int64_t axis);

struct Context {
  [[nodiscard]] Context with(const Plan& other) const {
    return {host, problem, other, b, workspace, rings, consumer, factorShare};
  }
  /// Runs `body` with the plan that takes an item: that of the last wave if the cluster shares it.
  Values withPlanOf(const WorkItem& item, function_ref<Values(const Context&)> body) const;
  Value i64(Value index) const { return b.zeroExtend(index, b.getI64Type()); }
  /// M, as an i32.
  [[nodiscard]] Value rowCount() const;
  /// This block's place in its cluster.
  [[nodiscard]] Value rank() const { return b.remUnsigned(blockIndex(b), plan.cluster()); }
  /// The first row of this block's stages, where a tile of so many `rows` on one side starts at `first`.
  [[nodiscard]] Value stagedStart(tile::MmaSide side, int64_t rows, Value first) const {
    return plan.stagedRows(side, rows) == rows ? first : b.add(first, b.mul(rank(), plan.stagedRows(side, rows)));
  }
  /// Of this block's share of k.
  [[nodiscard]] Value firstStep() const { return plan.splitK > 1 ? b.mul(rank(), plan.steps) : b.i32(0); }
  /// Whether a tile's stages reach beyond the last k.
  [[nodiscard]] bool overrunsK() const { return plan.steps * plan.splitK * plan.tileK != problem.k; }
  /// The coordinates of a row and a column in a tensor of this rank, which has a group ahead of them if it is 3.
  static Values coordinates(int64_t rank, Value group, Value row, Value column) {
    return rank == 3 ? Values{group, row, column} : Values{row, column};
  }
  /// Describes a port to TMA, in boxes of so many rows of one panel. A row has `columns` of the buffer's elements.
  /// `fewerRows` is the `box_rows` of host.tensor_map, which must follow from `rows` alone.
  [[nodiscard]] Value tensorMap(const fuse::Port& port, int64_t columns, tile::BufferType buffer, int64_t rows,
                                Value fewerRows = {}) const;
  [[nodiscard]] Value tensorMap(Value address, Value like, ValueRange strides, int64_t columns, tile::BufferType buffer,
                                int64_t rows) const;
  /// For weights whose bands are interleaved: the band is an axis of its own, outside the rows.
  [[nodiscard]] Value bandMap(const fuse::Port& port, int64_t columns, tile::BufferType buffer, int64_t rows) const;
  /// A map through which TMA clips a tile where its group ends, and the corner of an item's tile in it.
  [[nodiscard]] std::pair<Value, Values> raggedTile(const fuse::Port& port, int64_t columns, tile::BufferType buffer,
                                                    const WorkItem& item) const;
  [[nodiscard]] Value laidOut(Value tile, const tile::Layout& layout) const { return layOut(b, tile, layout); }

  // NOLINTBEGIN(cppcoreguidelines-avoid-const-or-ref-data-members)
  ProgramBuilder& host;
  const Problem& problem;
  const Plan& plan;
  fuse::Builder& b;
  // NOLINTEND(cppcoreguidelines-avoid-const-or-ref-data-members)
  /// The host addresses of the parts of the mainloop's workspace.
  Values workspace;
  Rings rings;
  /// In a consumer, which of them it is.
  Value consumer;
  /// In a producer of factors, which of `Plan::factorShares` it has, if they take no turns.
  std::optional<int64_t> factorShare;
};

}  // namespace warpsmith::matmul
