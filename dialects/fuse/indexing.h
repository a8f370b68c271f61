// How the dimensions of an op's operands reach its result.
#pragma once

#include "dialects/mlir.h"

namespace warpsmith::fuse {

/// Which coordinates along one dimension of an operand an element of the result needs.
struct DimUse {
  enum Kind : uint8_t {
    /// Its own along `resultDim`.
    Same,
    /// Its own plus `offset`. An element that no operand has is zero bits.
    Offset,
    /// Those of the same row-major position among the result's dimensions from `resultDim` on.
    Regrouped,
    /// All of them. They make the result's `resultDim`, or are reduced away if there is none.
    Whole,
    /// One that another operand's elements name.
    Indirect,
    /// Those of a segment, which are reduced to one element along `resultDim`.
    Ragged,
    /// None: only the size counts.
    Unread,
  };

  Kind kind = Same;
  std::optional<int64_t> resultDim;
  int64_t offset = 0;
};

/// One entry for each dimension of the operand.
using Indexing = SmallVector<DimUse, 4>;

/// Dimension i of `operand` is dimension i of the result.
Indexing sameDims(Value operand);
/// The same but for one.
Indexing sameDimsBut(Value operand, int64_t dim, DimUse use);

/// For any op of a kernel's body, upstream's elementwise ones included.
Indexing indexingOf(OpOperand& operand);

/// The first dimension of an op's first operand that is not simply passed on.
struct MovedDim {
  int64_t dim;
  DimUse use;
};
std::optional<MovedDim> movedDimOf(Operation* op);

template <class Op>
class RunsOnTiles : public OpTrait::TraitBase<Op, RunsOnTiles> {};

}  // namespace warpsmith::fuse

#include "dialects/fuse/interfaces.op-interface-decls.inc"
