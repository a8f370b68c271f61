// A slice of the product is a band of the tile, but a slice of anything later would cross tiles. So slices move up
// through the elementwise ops: (alpha x + bias)[half] becomes alpha x[half] + bias[half].
#include "lowering/control_flow.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

using fuse::rankOf;
using fuse::shapeOf;

/// The same cut of the last dimension of another value.
fuse::SliceOp sliceLike(fuse::Builder& b, fuse::SliceOp slice, Value value) {
  return b.slice(value, slice.getOffsetAttr().getInt(), shapeOf(slice).back()).getDefiningOp<fuse::SliceOp>();
}

void hoist(fuse::SliceOp slice, SmallVectorImpl<fuse::SliceOp>& pending) {
  Operation* source = slice.getSource().getDefiningOp();
  auto broadcast = dyn_cast_if_present<fuse::BroadcastOp>(source);
  if (!source || (!broadcast && !fuse::isElementwise(source))) return;
  fuse::Builder b(source->getLoc(), slice);
  Values operands(source->getOperands());
  for (Value& operand : operands) {
    const bool hasColumns =
        broadcast ? llvm::is_contained(broadcast.getDims(), rankOf(slice) - 1) : rankOf(operand) > 0;
    if (hasColumns) operand = pending.emplace_back(sliceLike(b, slice, operand));
  }
  Operation* copy = b.clone(*source);
  copy->setOperands(operands);
  copy->getResult(0).setType(slice.getType());
  slice.replaceAllUsesWith(copy);
  slice.erase();
}

}  // namespace

void hoistSlicesOfProduct(fuse::KernelOp kernel) {
  auto products = kernel.getOps<fuse::ScaledMatmulOp>();
  if (products.empty()) return;
  const ArrayRef<int64_t> whole = shapeOf((*products.begin()).getProduct());
  SmallVector<fuse::SliceOp> pending;
  for (fuse::SliceOp slice : kernel.getOps<fuse::SliceOp>())
    if (shapeOf(slice.getSource()) == whole && shapeOf(slice).back() < whole.back()) pending.push_back(slice);
  // A value that is reached along many paths is copied for each, so the work is bounded.
  constexpr int64_t kMostCopies = 4096;
  for (int64_t copies = 0; !pending.empty() && copies < kMostCopies; ++copies) hoist(pending.pop_back_val(), pending);
}

}  // namespace warpsmith
