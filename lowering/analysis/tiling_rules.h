// The tiler's choices that follow from the IR alone. The loop axes must make the same ones.
#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// The most elements of one row that a block's registers hold.
inline constexpr int64_t kWidestRow = 65536;
/// The most columns of a GEMM's tile.
inline constexpr int64_t kWidestTile = 256;
/// Of one thread's widest load or store.
inline constexpr int64_t kVectorBits = 128;

/// A product or a sort needs a schedule of its own, which gives its results to the tiler.
bool needsOwnSchedule(Operation* op);

bool isTooWide(Value value);

/// Whether a reduction along `dim` of `source` is a loop, rather than an op on one tile.
bool reducesInLoop(Value source, int64_t dim);

/// Whether an op finds its keys by radix, with a whole block for each line. A few of few keys are sorted in registers.
bool selectsByRadix(Operation* op);
/// How many keys of a line such an op takes at a time.
int64_t selectionStep(Operation* op);

/// A slice that is read straight from an input, or from rows gathered from one.
bool isReadInPlace(Operation* op);

/// Whether a slice, pad or concat asks its operands for just the shifted range, even where all of it is wanted.
bool shiftsOperands(Operation* op);

/// Whether a lookup picks from a tile of its whole source, rather than asking for single elements of it.
bool picksFromTile(Operation* op);

}  // namespace warpsmith
