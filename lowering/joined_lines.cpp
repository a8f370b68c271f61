#include "lowering/joined_lines.h"

#include <numeric>

namespace warpsmith {
namespace {

using fuse::shapeOf;

/// Narrower pieces lie within a thread's vector, or would be accesses of less than a sector.
constexpr int64_t kShortestPiece = 16;
constexpr int64_t kShortestRun = 4;
constexpr int64_t kFewRegisters = 32;

int64_t registersOf(const tile::Layout& layout) { return layout.count(tile::Axis::Register); }

}  // namespace

JoinedLines::JoinedLines(tile::KernelOp kernel) {
  kernel.walk([&](fuse::ConcatOp concat) { addPieces(concat, concat.getDimAttr().getInt(), 0); });
  kernel.walk([&](fuse::SliceOp slice) {
    if (lengths_.contains(shapeOf(slice.getSource()).back()))
      addPieces(slice, slice.getDimAttr().getInt(), slice.getOffsetAttr().getInt());
  });
}

void JoinedLines::addPieces(Operation* op, int64_t dim, int64_t start) {
  SmallVector<int64_t> sizes = {shapeOf(op->getResult(0))[dim]};
  for (const Value part : op->getOperands()) sizes.push_back(shapeOf(part)[dim]);
  int64_t common = std::gcd(piece_, start);
  for (const int64_t size : sizes) common = std::gcd(common, size);
  if (dim != fuse::rankOf(op->getResult(0)) - 1 || common % kShortestPiece != 0) return;
  piece_ = common;
  lengths_.insert_range(sizes);
}

tile::Layout JoinedLines::layoutOf(ArrayRef<int64_t> shape, Spread spread) const {
  tile::Layout plain = defaultLayout(shape, spread);
  if (shape.size() < 2 || !lengths_.contains(shape.back()) || piece_ % spread.run != 0) return plain;
  SmallVector<int64_t> ofPiece(shape);
  ofPiece.back() = piece_;
  // Shorter vectors give work to threads that would only hold copies.
  const auto withRun = [&](int64_t run) { return defaultLayout(ofPiece, {spread.threads, spread.rowThreads, run}); };
  while (spread.run > kShortestRun && registersOf(withRun(spread.run / 2)) < registersOf(withRun(spread.run)))
    spread.run /= 2;
  const tile::Layout byPieces = withRun(spread.run).resized(std::ssize(shape) - 1, shape.back());
  // A row that is one line has only its own pieces' elements to spread over the threads.
  const int64_t few = shape.size() > 2 ? kFewRegisters : kFewRegisters / 2;
  return registersOf(byPieces) <= std::max(few, registersOf(plain)) ? byPieces : plain;
}

}  // namespace warpsmith
