// The shared memory of a plan.
#pragma once

#include "lowering/schedule/matmul/plan.h"

namespace warpsmith::matmul {

tile::BufferType plainBuffer(int64_t rows, int64_t columns, Type element);
/// With the widest swizzle that divides a row.
tile::BufferType swizzledBuffer(int64_t rows, int64_t columns, Type element);

/// The element of a side's buffer. One of packed weights has the codes that make a word of the atom's fragment,
/// or is a whole word where the plan reads those.
Type stagedElement(const Plan& plan, tile::MmaSide side);
/// The columns of a stage's buffer that `k` codes of one side of the atom fill.
int64_t stagedColumns(const Plan& plan, tile::MmaSide side, int64_t k);

/// What holds one stage of a side's codes, for a tile of so many rows.
tile::BufferType codeBuffer(const Plan& plan, tile::MmaSide side, int64_t rows);

/// The buffers of one stage, or their types. Those that a plan does without are null or empty.
template <class Buffer>
struct StageOf {
  Buffer tokens;
  /// One for each band, unless the plan joins them.
  SmallVector<Buffer, 2> weights;
  Buffer tokenScales;
  /// For each band: one of scales, or one for each of `Problem::factors`.
  SmallVector<Buffer, 2> weightScales;
  /// Not 0 if the stage's scales are beyond the range in which the mainloop's fast way to apply them is right.
  Buffer extreme;
};
using Stage = StageOf<Value>;
using StageTypes = StageOf<tile::BufferType>;

StageTypes stageTypes(const Problem& problem, const Plan& plan);
Stage nameBuffers(const Problem& problem, const Plan& plan, ValueRange buffers);

/// A block's rings. Those that a plan does without are null.
struct Rings {
  /// From the producers to the consumers.
  Value stages;
  /// Descriptions of tiles, from the tile scheduler to all others, unless each can work them out.
  Value queue;
  /// The DSMEM reduction of split-K and stream-K.
  Value sums;
  /// For each band, the weight scales of a whole tile. It goes round with the queue, and shares its cursors.
  Value tileScales;
  /// For each statistic of the prologue, a column with that of each token. It does likewise, to the producers.
  Value statistics;
  /// In tensor memory: from the issuer to the consumers, and the weights that those decode for it.
  Value accumulators, decoded;
};

struct RingDeclaration {
  Value Rings::* name;
  tile::RingType type;
};

/// In the order of their allocation.
SmallVector<RingDeclaration> ringsOf(const Problem& problem, const Plan& plan);

/// The piece of the main output that one warp stores, or one warpgroup when swapped. Null if TMA cannot take it.
tile::BufferType outputPiece(const Problem& problem, const Plan& plan);
/// How many of them that warp or warpgroup has in a tile.
int64_t piecesToStore(const Problem& problem, const Plan& plan);

/// Of all the slots that these pieces pass through.
int64_t storeBytes(const Problem& problem, const Plan& plan);

/// What a block needs, with room for what its ops exchange between threads.
int64_t sharedBytes(const Problem& problem, const Plan& plan);

}  // namespace warpsmith::matmul
