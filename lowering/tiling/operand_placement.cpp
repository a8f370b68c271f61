#include "lowering/tiling/operand_placement.h"

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using fuse::DimUse;
using fuse::shapeOf;

/// It may pass through shared memory.
constexpr int64_t kLargestTransposedTile = 16384;

/// Where the source of a reshape has the same elements as the result's tile, in the same order, if anywhere.
std::optional<Placement> regrouped(Operation* op, int64_t first, const Placement& at) {
  const ArrayRef<int64_t> from = shapeOf(op->getOperand(0)).drop_front(first);
  const ArrayRef<int64_t> to = shapeOf(op->getResult(0)).drop_front(first);
  // A lone element is a scalar, and needs no tile.
  if (at.ranges.empty() || !ownsLastDims(at, std::ssize(to))) return std::nullopt;
  for (int64_t dim = 1; dim < std::ssize(to); ++dim)
    if (!at.holdsWhole(first + dim, to[dim])) return std::nullopt;

  DimRange leading = to.empty() ? DimRange() : at.ranges[first];
  int64_t length = to.empty() ? 1 : at.shape[*leading.tileDim];
  const int64_t inner = to.empty() ? 1 : ShapedType::getNumElements(to.drop_front());
  const int64_t innerOfSource = ShapedType::getNumElements(from.drop_front());
  SmallVector<int64_t*> counts = {&length, &leading.origin, &leading.reach};
  if (leading.index) counts.push_back(&leading.scale);
  for (int64_t* count : counts) {
    if (leading.mask || *count * inner % innerOfSource != 0) return std::nullopt;
    *count = *count * inner / innerOfSource;
  }

  Placement source = at.withRanges(ArrayRef(at.ranges).take_front(first));
  source.shape.pop_back_n(to.size());
  for (const auto [dim, size] : llvm::enumerate(from)) {
    source.ranges.push_back(dim == 0 ? leading : DimRange());
    source.ranges.back().tileDim = std::ssize(source.shape);
    source.shape.push_back(dim == 0 ? length : size);
  }
  return source;
}

SmallVector<int64_t> permutedDims(fuse::TransposeOp op) {
  return llvm::filter_to_vector(llvm::seq(fuse::rankOf(op)), [&](int64_t dim) { return op.getDims()[dim] != dim; });
}

/// Then its source is a tile in row-major order too, which reshapes and loads need to stay cheap.
bool transposesOnTile(fuse::TransposeOp op, const Placement& at) {
  return ShapedType::getNumElements(at.shape) <= kLargestTransposedTile &&
         llvm::all_of(permutedDims(op), [&](int64_t dim) {
           const auto sharesTileDim = [&](const DimRange& range) { return range.variesAlong(*at.ranges[dim].tileDim); };
           return at.holdsWhole(dim, shapeOf(op)[dim]) && llvm::count_if(at.ranges, sharesTileDim) == 1;
         });
}

Placement untransposed(fuse::TransposeOp op, Placement at) {
  for (const int64_t dim : permutedDims(op)) at.shape[*at.ranges[dim].tileDim] = shapeOf(op.getSource())[dim];
  return at;
}

}  // namespace

Dims tilePermutation(fuse::TransposeOp op, const Placement& at) {
  Dims dims = at.allDims();
  for (const int64_t dim : permutedDims(op)) dims[*at.ranges[dim].tileDim] = *at.ranges[op.getDims()[dim]].tileDim;
  return dims;
}

Evaluation evaluationOf(Operation* op, const Placement& at) {
  if (auto transpose = dyn_cast<fuse::TransposeOp>(op); transpose && transposesOnTile(transpose, at))
    return Evaluation::OnTile;
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  if (!moved) return Evaluation::Pointwise;
  const auto holdsWhole = [&] { return at.holdsWhole(moved->dim, shapeOf(op->getResult(0))[moved->dim]); };
  switch (moved->use.kind) {
    case DimUse::Offset: return holdsWhole() && !shiftsOperands(op) ? Evaluation::OnTile : Evaluation::Shifted;
    case DimUse::Regrouped: return regrouped(op, moved->dim, at) ? Evaluation::OnTile : Evaluation::Delinearized;
    case DimUse::Whole:
      if (moved->use.resultDim && !(holdsWhole() && ownsLastDims(at, 1))) return Evaluation::Picked;
      if (selectsByRadix(op)) return Evaluation::Selection;
      if (moved->use.resultDim) return Evaluation::OnTile;
      return reducesInLoop(op->getOperand(0), moved->dim) ? Evaluation::Loop : Evaluation::OnTile;
    case DimUse::Ragged: return Evaluation::Loop;
    case DimUse::Same:
    case DimUse::Indirect:
    case DimUse::Unread: return Evaluation::Lookup;
  }
}

Placement operandPlacement(OpOperand& operand, const Placement& at) {
  Operation* op = operand.getOwner();
  const bool isOnTile = evaluationOf(op, at) == Evaluation::OnTile;
  if (auto transpose = dyn_cast<fuse::TransposeOp>(op); transpose && isOnTile) return untransposed(transpose, at);
  const fuse::Indexing indexing = fuse::indexingOf(operand);
  Placement from = at.withRanges(llvm::map_to_vector(indexing, [&](const DimUse& use) {
    return use.kind == DimUse::Same || use.kind == DimUse::Offset ? at.ranges[*use.resultDim] : DimRange();
  }));
  for (const auto [index, use] : llvm::enumerate(indexing)) {
    const auto dim = static_cast<int64_t>(index);
    const int64_t size = shapeOf(operand.get())[dim];
    DimRange& range = from.ranges[dim];
    if (use.kind == DimUse::Offset && !isOnTile) {
      if (range.index && range.reach == 0) range.reach = shapeOf(op->getResult(0))[dim] - range.origin;
      range.origin += use.offset;
    } else if (use.kind == DimUse::Same || !isOnTile) {
      continue;
    } else if (use.kind == DimUse::Regrouped) {
      return *regrouped(op, dim, at);
    } else if (use.resultDim) {
      range.tileDim = at.ranges[*use.resultDim].tileDim;
      from.shape[*range.tileDim] = size;
    } else {
      from.span(dim, size);
    }
  }
  return from;
}

bool ownsLastDims(const Placement& at, int64_t count) {
  const int64_t first = std::ssize(at.shape) - count;
  for (const int64_t i : llvm::seq(count)) {
    const auto variesAlong = [&](const DimRange& range) { return range.variesAlong(first + i); };
    if (ArrayRef(at.ranges).take_back(count)[i].tileDim != first + i || llvm::count_if(at.ranges, variesAlong) != 1)
      return false;
  }
  return true;
}

Placement wholeLines(Value value, Placement at) {
  if (!ownsLastDims(at, 1)) at.shape.emplace_back();
  at.shape.back() = shapeOf(value).back();
  at.ranges.back() = {.tileDim = std::ssize(at.shape) - 1};
  return at;
}

}  // namespace warpsmith
