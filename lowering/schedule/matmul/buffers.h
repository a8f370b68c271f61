// The shared memory of a plan.
#pragma once

#include "lowering/schedule/matmul/plan.h"

namespace warpsmith::matmul {

/// How the scales of one factor lie in a stage: one for each `rows` by `depth` of its tile.
struct ScaleGrid {
  static ScaleGrid ofTokens(const Problem& problem, const Plan& plan);
  static ScaleGrid ofWeights(const Problem& problem, const Plan& plan);
  /// The weights' for all of a block's k.
  static ScaleGrid ofTile(const Problem& problem, const Plan& plan);

  int64_t rows, depth;
  tile::BufferType buffer;
};

/// The buffers of one stage, or their types. Those that a plan does without are null or empty.
template <class Buffer>
struct StageOf {
  /// Visits each, in the ring's order.
  void forEach(function_ref<void(Buffer&)> visit) {
    visit(tokens);
    llvm::for_each(weights, visit);
    if (tokenScales) visit(tokenScales);
    llvm::for_each(weightScales, visit);
    if (extreme) visit(extreme);
  }

  Buffer tokens;
  /// One for each band.
  SmallVector<Buffer, 2> weights;
  Buffer tokenScales;
  SmallVector<Buffer, 2> weightScales;
  /// Not 0 if the product of two of the stage's scales may leave the range of f32.
  Buffer extreme;
  /// Where `weightScales` are those of the whole tile, the stage's first column in them.
  Value scaleColumn;
};
using Stage = StageOf<Value>;

tile::RingType stageRing(const Problem& problem, const Plan& plan);
Stage nameBuffers(const Problem& problem, const Plan& plan, ValueRange buffers);

/// Descriptions of tiles.
tile::RingType queueRing(const Problem& problem, const Plan& plan);

/// For each band, the weight scales of a whole tile, if they are applied last or the plan stages them so. It goes round
/// with the queue, and shares its cursors.
tile::RingType tileScalesRing(const Problem& problem, const Plan& plan);
bool hasTileScalesRing(const Problem& problem, const Plan& plan);

/// Where the blocks of a split meet.
tile::RingType sumRing(const Problem& problem, const Plan& plan);

/// The piece of the main output that one warp stores, or one warpgroup when swapped. Null if TMA cannot take it.
tile::BufferType outputPiece(const Problem& problem, const Plan& plan);
int64_t piecesPerCrew(const Problem& problem, const Plan& plan);

/// At least what a block needs.
int64_t sharedBytes(const Problem& problem, const Plan& plan);

}  // namespace warpsmith::matmul
