// A team of consumers computes one tile of the product. Only `StepRule` knows the instruction.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// The part of a tile that one instruction of each warpgroup covers. Passes are in the instruction's terms: M side by N
/// side, whichever of them has the tokens.
struct Pass {
  int64_t band;
  /// Where it starts in the band's tile.
  int64_t m, n;
};

SmallVector<Pass> passesOf(const Plan& plan);

/// The f32 tile of one pass.
RankedTensorType passType(const Context& context);

/// One side's scales for a pass at `k`, repeated along the other side.
Value readScales(const Context& context, Value buffer, const ScaleGrid& grid, int64_t side, const Pass& pass, int64_t k,
                 Value shift = {});

/// Adds one stage to the totals of the passes. It calls `release` once, as soon as it has done with the buffers.
using StepRule = void (*)(const Context& context, const Stage& stage, MutableArrayRef<Value> totals,
                          function_ref<void()> release);

/// FP8 sums, each multiplied by its scales in f32.
void promoteStep(const Context& context, const Stage& stage, MutableArrayRef<Value> totals,
                 function_ref<void()> release);

/// A plan that defers keeps its last sum and that sum's scales after its one total, and promotes them a stage later.
inline constexpr int64_t kDeferredTiles = 2;
Value promoteDeferred(const Context& context, ValueRange state);

/// Drains a tile's stages and moves `cursor` on. Returns a tile of tokens by weights for each band.
Values multiplyTile(const Context& context, Value ring, Value& cursor, const WorkItem& item);

}  // namespace warpsmith::matmul
