#include "lowering/default_layout.h"

#include <numeric>

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Factor;
using tile::Layout;

/// Hands out the registers, lanes and warps of one row, from its innermost dimension outwards.
class RowSpreader {
 public:
  explicit RowSpreader(Spread spread)
      : run_(spread.run),
        lanes_(std::min(spread.rowThreads, tile::kLanes)),
        warps_(std::max<int64_t>(spread.rowThreads / tile::kLanes, 1)) {}

  /// Uses only counts that divide the size, so that the dimension has no padding.
  void addExact(int64_t dim, int64_t size) {
    auto take = [&](Axis axis, int64_t& available) {
      const int64_t count = std::gcd(size, available);
      factors_.push_back({axis, count, dim});
      size /= count;
      available /= count;
    };
    take(Axis::Register, run_);
    if (size > 1) run_ = 1;
    take(Axis::Lane, lanes_);
    if (lanes_ == 1) take(Axis::Warp, warps_);
    factors_.push_back({Axis::Register, size, dim});
  }

  void addPadded(int64_t dim, int64_t size) {
    auto take = [&](Axis axis, int64_t count) {
      factors_.push_back({axis, count, dim});
      size = llvm::divideCeilSigned(size, count);
      return count;
    };
    take(Axis::Register, std::min(std::exchange(run_, 1), size));
    lanes_ /= take(Axis::Lane, std::min<int64_t>(lanes_, static_cast<int64_t>(llvm::PowerOf2Ceil(size))));
    if (size > 1) take(Axis::Warp, std::exchange(warps_, 1));
    factors_.push_back({Axis::Register, size, dim});
  }

  /// The threads that the row did not need hold copies.
  SmallVector<Factor> finish() {
    factors_.append({{Axis::Lane, lanes_, Factor::kCopy}, {Axis::Warp, warps_, Factor::kCopy}});
    return factors_;
  }

 private:
  int64_t run_, lanes_, warps_;
  SmallVector<Factor> factors_;
};

Layout spreadRows(ArrayRef<int64_t> shape, Spread spread, bool padInside) {
  RowSpreader row(spread);
  for (int64_t dim = std::ssize(shape) - 1; dim >= 1; --dim) {
    // Padding is harmless in a row's outermost dimension: it comes after every element.
    if (padInside || ShapedType::getNumElements(shape.slice(1, dim - 1)) == 1)
      row.addPadded(dim, shape[dim]);
    else
      row.addExact(dim, shape[dim]);
  }
  SmallVector<Factor> factors = row.finish();
  const int64_t rowsAtOnce = spread.threads / spread.rowThreads;
  const int64_t lanes = std::max<int64_t>(tile::kLanes / spread.rowThreads, 1);
  const int64_t rows = shape.empty() ? Factor::kCopy : 0;
  factors.append({{Axis::Lane, lanes, rows}, {Axis::Warp, rowsAtOnce / lanes, rows}});
  if (!shape.empty()) factors.push_back({Axis::Register, llvm::divideCeilSigned(shape[0], rowsAtOnce), 0});
  return Layout(factors);
}

}  // namespace

Layout defaultLayout(ArrayRef<int64_t> shape, Spread spread) {
  // Padding inside a row costs a trip through shared memory at each reshape, so it has to save many registers.
  constexpr int64_t kFewRegisters = 16;
  Layout exact = spreadRows(shape, spread, /*padInside=*/false);
  Layout padded = spreadRows(shape, spread, /*padInside=*/true);
  return exact.count(Axis::Register) <= std::max(kFewRegisters, padded.count(Axis::Register) * 3 / 2) ? exact : padded;
}

}  // namespace warpsmith
