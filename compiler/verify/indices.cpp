#include "compiler/verify/indices.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using reference::Distribution;
using reference::Evaluation;
using Found = std::optional<Distribution>;

/// Servers pad each group of the contiguous layout to a multiple of this.
constexpr int64_t kGroupRun = 64;

std::pair<double, double> below(int64_t count) { return {0, static_cast<double>(std::max<int64_t>(count - 1, 0))}; }

Distribution mostlyBelow(int64_t count) { return {.range = below(count), .rare = {-1, static_cast<double>(count)}}; }

Distribution offsetsInto(int64_t rows) { return {.range = below(rows + 1), .sorted = true}; }

Found forGather(fuse::GatherOp gather, OpOperand& use, const Evaluation& shapes) {
  Found ofRows = indicesFor(gather.getResult(), shapes);
  const Value table = gather->getOperand(0);
  if (use.getOperandNumber() == 0) return ofRows;
  const reference::Shape shape = shapes.shapeOf(table);
  if (!ofRows || !ofRows->distinct) return mostlyBelow(shape.front());
  // A table of places has its valid ones first. An index out of range would give place 0 once more.
  const int64_t filled = llvm::divideCeilSigned(static_cast<int64_t>(ofRows->range->second) + 1,
                                                llvm::product_of(ArrayRef(shape).drop_front()));
  const int64_t needed = std::max(filled, llvm::product_of(shapes.shapeOf(use.get())));
  return Distribution{.range = below(std::min(shape.front(), needed)), .distinct = true};
}

Found forGroups(fuse::ProductOp product, const Evaluation& shapes) {
  const reference::Shape tokens = shapes.shapeOf(product.getA());
  const int64_t rows = tokens[tokens.size() - 2];
  if (product.getLayout() == fuse::GroupLayout::Offsets) return offsetsInto(rows);
  if (product.getLayout() == fuse::GroupLayout::Masked) return Distribution{.range = below(rows + 1)};
  return Distribution{.range = below(shapes.shapeOf(product.getB()).front()), .run = kGroupRun, .rare = {-1}};
}

/// Lengths, counts, budgets and picks. Weights keep the usual small numbers.
Found forLines(OpOperand& use, const Evaluation& shapes) {
  Operation* op = use.getOwner();
  const int64_t length = shapes.shapeOf(op->getOperand(0)).back();
  const auto upTo = [](int64_t most) { return mostlyBelow(most + 1); };
  if (auto chunk = dyn_cast<fuse::ChunkOp>(op); chunk && use.get() == chunk.getPicks())
    return mostlyBelow(llvm::divideCeilSigned(length, fuse::shapeOf(chunk).back()));
  if (auto topK = dyn_cast<fuse::TopKOp>(op); topK && use.get() == topK.getCount())
    return upTo(fuse::shapeOf(topK.getValues()).back());
  return fuse::rankOf(use.get()) < fuse::rankOf(op->getOperand(0)) ? Found(upTo(length)) : Found();
}

Found forUse(OpOperand& use, const Evaluation& shapes) {
  const unsigned position = use.getOperandNumber();
  const auto rowsOf = [&](Value value) { return shapes.shapeOf(value).front(); };
  const auto ifSecond = [&](const Distribution& distribution) { return position == 1 ? Found(distribution) : Found(); };
  return llvm::TypeSwitch<Operation*, Found>(use.getOwner())
      .Case([&](fuse::GatherOp gather) { return forGather(gather, use, shapes); })
      .Case([&](fuse::TakeOp take) { return ifSecond(mostlyBelow(shapes.shapeOf(take.getSource()).back())); })
      .Case<fuse::TopKOp, fuse::CutoffOp, fuse::ChunkOp>([&](Operation*) { return forLines(use, shapes); })
      .Case([&](fuse::ScatterOp scatter) {
        const int64_t rows = llvm::product_of(ArrayRef(shapes.shapeOf(scatter)).take_front(scatter.getPlaceRank()));
        return ifSecond({.range = below(rows), .distinct = true, .rare = {-1}});
      })
      .Case<fuse::SegmentReduceOp, fuse::SegmentLengthOp>(
          [&](Operation* op) { return ifSecond(offsetsInto(rowsOf(op->getOperand(0)))); })
      .Case([&](fuse::SegmentBroadcastOp op) { return ifSecond(offsetsInto(rowsOf(op))); })
      .Case([&](fuse::CountingSortOp sort) { return mostlyBelow(rowsOf(sort.getCounts())); })
      .Case([&](fuse::ProductOp product) {
        return use.get() == product.getGrouping() ? forGroups(product, shapes) : Found();
      })
      .Case([&](fuse::StageOp stage) { return indicesFor(stage->getResult(position), shapes); })
      .Case<fuse::ReshapeOp, fuse::BroadcastOp, fuse::SliceOp, fuse::StridedSliceOp, fuse::TransposeOp, arith::ExtSIOp,
            arith::TruncIOp, arith::AddIOp, arith::SubIOp, arith::MaxSIOp, arith::MinSIOp>(
          [&](Operation* op) { return indicesFor(op->getResult(0), shapes); })
      .Case([&](arith::SelectOp select) { return position == 0 ? Found() : indicesFor(select, shapes); })
      .Default(Found());
}

}  // namespace

Found indicesFor(Value value, const Evaluation& shapes) {
  if (!getElementTypeOrSelf(value.getType()).isInteger()) return std::nullopt;
  // A use that needs order or distinct values is harder to please than one that needs a range.
  Found found;
  for (OpOperand& use : value.getUses()) {
    Found own = forUse(use, shapes);
    if (own && (!found || own->distinct || own->sorted)) found = std::move(own);
  }
  return found;
}

}  // namespace warpsmith
