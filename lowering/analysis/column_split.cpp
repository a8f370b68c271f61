#include "lowering/analysis/column_split.h"

#include <numeric>

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using fuse::DimUse;
using fuse::shapeOf;

/// The op pads `dim`, or cuts it back from the start.
bool resizes(Operation* op, int64_t dim) {
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  return moved && moved->dim == dim && moved->use.kind == DimUse::Offset && moved->use.offset == 0 &&
         op->getNumOperands() == 1 && !isReadInPlace(op);
}

/// A static dimension that a reduction loops over counts in full, since every strip would repeat the loop.
int64_t workOf(Value value, Use use) {
  for (auto [dim, size] : llvm::zip(use, shapeOf(value)))
    if (dim.axis == LoopAxis::Item && ShapedType::isStatic(size) && !dim.indptr) dim.extent = size;
  return elementsOf(use);
}

}  // namespace

bool ColumnSplit::keepsStrips(Operation* op, int64_t dim) const {
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  if (!moved || !moved->use.resultDim) return true;
  const int64_t before = shapeOf(op->getOperand(0))[moved->dim];
  const int64_t after = shapeOf(op->getResult(0))[dim];
  if (moved->use.kind == DimUse::Regrouped && dim >= moved->dim)
    return dim == moved->dim && padded(before) == before && padded(after) == after;
  if (*moved->use.resultDim != dim || isReadInPlace(op) || moved->use.kind == DimUse::Ragged) return true;
  return resizes(op, dim) && padded(before) == padded(after);
}

std::optional<ColumnSplit> ColumnSplit::find(const LoopAxes& axes, ArrayRef<Value> inStrips) {
  ColumnSplit split;
  SmallVector<std::pair<Value, int64_t>> cut;
  for (const Value value : axes.values())
    for (const Use& use : axes.usesOf(value)) {
      const auto* column = llvm::find_if(use, [](const DimAxis& dim) { return dim.axis == LoopAxis::Column; });
      const bool mustBeCut = llvm::is_contained(inStrips, value) && !rowShape(value).empty();
      if (mustBeCut && column != use.begin() + rowRank(value)) return std::nullopt;
      if (column != use.end())
        cut.emplace_back(value, column - use.begin());
      else if (!runsAlong(use, LoopAxis::Shifted))
        split.repeatedElements_ = std::max(split.repeatedElements_, workOf(value, use));
    }

  const auto opOf = [&](Value value) { return axes.isGiven(value) ? nullptr : value.getDefiningOp(); };
  for (const auto [value, dim] : cut)
    if (Operation* op = opOf(value); op && resizes(op, dim)) {
      const auto [shorter, longer] = std::minmax(shapeOf(op->getOperand(0))[dim], shapeOf(value)[dim]);
      split.paddedTo_[shorter] = longer;
    }
  for (const auto [value, dim] : cut) {
    if (Operation* op = opOf(value); op && !split.keepsStrips(op, dim)) return std::nullopt;
    split.strips_ = std::gcd(split.strips_, split.padded(shapeOf(value)[dim]));
  }
  return split.strips_ < 2 ? std::nullopt : std::optional(split);
}

}  // namespace warpsmith
