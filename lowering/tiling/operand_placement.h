// From the placement of an op's result to those of its operands, by the op's indexing.
#pragma once

#include "lowering/tiling/placement.h"

namespace warpsmith {

/// How the tiler evaluates an op at one placement.
enum class Evaluation : uint8_t {
  /// Each element needs one of each operand.
  Pointwise,
  /// The op itself runs on the tiles of its operands.
  OnTile,
  /// A slice, pad or concat: the operands are evaluated at shifted coordinates.
  Shifted,
  /// A reshape that cuts across tiles: each element's coordinates in the source are worked out.
  Delinearized,
  /// An op that makes whole lines, of which other elements are wanted: they are picked from the lines.
  Picked,
  Lookup,
  Loop,
  /// A block finds the keys of each line by radix.
  Selection,
};

Evaluation evaluationOf(Operation* op, const Placement& at);

/// The dimensions that a lookup, a loop or a delinearisation decides are left at coordinate 0.
Placement operandPlacement(OpOperand& operand, const Placement& at);

/// The `dims` of a transpose that runs on the tile at `at`.
Dims tilePermutation(fuse::TransposeOp op, const Placement& at);

/// Whether the last `count` ranges have the last tile dimensions, one each, and no other range varies along those.
bool ownsLastDims(const Placement& at, int64_t count);

/// The same lines of `value` as at `at`, but whole. They lie on the last tile dimension, which is a new one unless the
/// old one was theirs alone.
Placement wholeLines(Value value, Placement at);

}  // namespace warpsmith
