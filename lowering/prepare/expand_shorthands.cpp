#include "lowering/prepare/expand_shorthands.h"

#include "dialects/fuse/builder.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {
namespace {

void unroll(fuse::RepeatOp loop) {
  fuse::Builder b(loop.getLoc(), loop);
  SmallVector<Value> carried = loop.getStarts();
  for (const int64_t trip : llvm::seq(loop.getCountAttr().getInt())) {
    IRMapping copies;
    if (!loop.getTrip().use_empty()) copies.map(loop.getTrip(), b.i32(trip));
    copies.map(loop.getCarried(), carried);
    for (Operation& op : loop.getBody()->without_terminator()) b.clone(op, copies);
    carried = llvm::map_to_vector(loop.getYielded(), [&](Value value) { return copies.lookupOrDefault(value); });
  }
  loop.replaceAllUsesWith(carried);
  loop.erase();
}

/// Cuts the last dimension into groups of `step`, and takes one element of each. A thread's vector holds whole groups,
/// so nothing crosses threads, and loads stay wide.
Value everyNth(fuse::Builder& b, Value x, int64_t offset, int64_t step, int64_t count) {
  if (step == 1 || count == 1) return b.slice(x, offset, count);
  const int64_t start = offset - offset % step;
  x = b.pad(x, std::max(fuse::shapeOf(x).back(), start + count * step));
  return b.flatten(b.slice(b.split(b.slice(x, start, count * step), step), offset % step, 1));
}

void expand(fuse::StridedSliceOp slice) {
  fuse::Builder b(slice.getLoc(), slice);
  const int64_t dim = slice.getDimAttr().getInt();
  auto swapped = llvm::to_vector(llvm::seq(fuse::rankOf(slice)));
  std::swap(swapped[dim], swapped.back());
  const Value taken = everyNth(b, b.transpose(slice.getSource(), swapped), slice.getOffsetAttr().getInt(),
                               slice.getStepAttr().getInt(), fuse::shapeOf(slice)[dim]);
  slice.replaceAllUsesWith(b.transpose(taken, swapped));
  slice.erase();
}

}  // namespace

bool isShorthand(Operation* op) { return isa<fuse::RepeatOp, fuse::StridedSliceOp>(op); }

void expandShorthands(fuse::KernelOp kernel) {
  kernel.walk([](fuse::StridedSliceOp slice) { expand(slice); });
  kernel.walk([](fuse::RepeatOp loop) { unroll(loop); });
}

}  // namespace warpsmith
