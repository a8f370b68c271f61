#include "lowering/analysis/column_split.h"

#include <numeric>

#include "dialects/fuse/port.h"

namespace warpsmith {
namespace {

/// The op pads the columns, or cuts them back from the start.
bool resizesColumns(Operation* op) {
  if (auto pad = dyn_cast<fuse::PadOp>(op)) return pad.getDimAttr().getInt() == rowRank(pad);
  auto slice = dyn_cast<fuse::SliceOp>(op);
  return slice && slice.getDimAttr().getInt() == rowRank(slice) && slice.getOffset() == 0;
}

}  // namespace

int64_t rowRank(Value value) {
  const ArrayRef<int64_t> shape = fuse::shapeOf(value);
  return shape.rend() - std::find(shape.rbegin(), shape.rend(), ShapedType::kDynamic);
}

ArrayRef<int64_t> rowShape(Value value) { return fuse::shapeOf(value).drop_front(rowRank(value)); }

fuse::SliceOp asInputSlice(Value value) {
  auto slice = value.getDefiningOp<fuse::SliceOp>();
  if (!slice || !isa<BlockArgument>(slice.getSource()) || fuse::elementBits(value.getType()) < 8) return nullptr;
  return slice.getDimAttr().getInt() == rowRank(value) ? slice : nullptr;
}

Value inputOf(Value value) {
  if (fuse::SliceOp slice = asInputSlice(value)) return slice.getSource();
  if (auto reshape = value.getDefiningOp<fuse::ReshapeOp>(); reshape && fuse::rankOf(value) == 0)
    value = reshape.getSource();
  return isa<BlockArgument>(value) ? value : Value();
}

bool ColumnSplit::keepsStrips(Operation* op) const {
  const Value result = op->getResult(0);
  if (fuse::isElementwise(op) || isa<fuse::IotaOp, fuse::ReduceScatterOp, fuse::AllGatherOp>(op) ||
      op->getNumOperands() == 0)
    return true;
  const Value source = op->getOperand(0);
  if (auto broadcast = dyn_cast<fuse::BroadcastOp>(op))
    return rowShape(source).empty() || broadcast.getDims()[rowRank(source)] == rowRank(result);
  if (rowShape(source).empty() || rowShape(result).empty()) return false;
  const int64_t before = rowShape(source).front();
  const int64_t after = rowShape(result).front();
  if (resizesColumns(op)) return padded(before) == padded(after);
  if (isa<fuse::ReshapeOp>(op)) return padded(before) == before && padded(after) == after;
  if (auto dim = op->getAttrOfType<IntegerAttr>("dim")) return dim.getInt() > rowRank(source);
  return isa<fuse::TopKOp, fuse::TopKMaskOp, fuse::TakeOp>(op) && rowShape(source).size() > 1;
}

std::optional<ColumnSplit> ColumnSplit::find(ArrayRef<Value> values, ArrayRef<Value> given) {
  SmallVector<Operation*> ops;
  for (const Value value : values)
    if (!inputOf(value) && !llvm::is_contained(given, value)) ops.push_back(value.getDefiningOp());

  ColumnSplit split;
  for (Operation* op : llvm::make_filter_range(ops, resizesColumns)) {
    const auto [shorter, longer] = std::minmax(rowShape(op->getOperand(0)).front(), rowShape(op->getResult(0)).front());
    split.paddedTo_[shorter] = longer;
  }
  for (const Value value : values)
    if (!rowShape(value).empty()) split.strips_ = std::gcd(split.strips_, split.padded(rowShape(value).front()));
  if (split.strips_ < 2 || !llvm::all_of(ops, [&](Operation* op) { return split.keepsStrips(op); }))
    return std::nullopt;
  return split;
}

int64_t ColumnSplit::columnsPerStrip(Value value) const { return padded(rowShape(value).front()) / strips_; }

}  // namespace warpsmith
