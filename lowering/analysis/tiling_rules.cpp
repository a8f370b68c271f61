#include "lowering/analysis/tiling_rules.h"

#include "lowering/analysis/loop_axes.h"

namespace warpsmith {
namespace {

/// Gathered lines that are each enough work for a warp are added up one by one, to save registers.
constexpr int64_t kWidestStack = 8192;
constexpr int64_t kLeastLine = 128;
constexpr int64_t kVectorBits = 128;

}  // namespace

bool needsOwnSchedule(Operation* op) { return isa_and_present<fuse::ProductOp, fuse::CountingSortOp>(op); }

bool isTooWide(Value value) { return ShapedType::getNumElements(rowShape(value)) > kWidestRow; }

bool reducesInLoop(Value source, int64_t dim) {
  if (dim != rowRank(source)) return dim < rowRank(source);
  const ArrayRef<int64_t> shape = rowShape(source);
  const auto isGathered = [](Value value) { return isa_and_present<fuse::GatherOp>(value.getDefiningOp()); };
  return isTooWide(source) || (ShapedType::getNumElements(shape) > kWidestStack &&
                               ShapedType::getNumElements(shape.drop_front()) >= kLeastLine &&
                               llvm::any_of(valuesBehind(source), isGathered));
}

bool isReadInPlace(Operation* op) {
  auto slice = dyn_cast_if_present<fuse::SliceOp>(op);
  if (!slice) return false;
  const int64_t dim = slice.getDimAttr().getInt();
  const int64_t bits = fuse::elementBits(slice.getType());
  Value source = slice.getSource();
  if (auto gather = source.getDefiningOp<fuse::GatherOp>(); gather && dim >= fuse::rankOf(gather.getIndices()))
    source = gather.getTable();
  // Short pieces of inner lines would be many narrow loads, where the whole lines are a few wide ones.
  const int64_t piece = ShapedType::getNumElements(fuse::shapeOf(slice).drop_front(std::max(dim, rowRank(slice))));
  return isa<BlockArgument>(source) && bits >= 8 && (dim == rowRank(slice) || piece * bits >= kVectorBits);
}

bool shiftsOperands(Operation* op) {
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  // What lies inside the moved dimension must be in a tile. Those outside it can still be cut into strips.
  return isReadInPlace(op) || llvm::any_of(op->getOperands(), [&](Value value) {
           const int64_t first = std::min(std::max(moved ? moved->dim : 0, rowRank(value)), fuse::rankOf(value));
           return ShapedType::getNumElements(fuse::shapeOf(value).drop_front(first)) > kWidestRow;
         });
}

bool picksFromTile(Operation* op) { return fuse::runsOnTiles(op) && !isTooWide(op->getOperand(0)); }

}  // namespace warpsmith
