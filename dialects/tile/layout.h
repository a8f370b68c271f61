// Layouts: which thread holds which element of a tile, and in which register.
//
// A layout is a list of factors. Each has a size, a hardware axis (register, lane or warp) and a tile dimension. Read
// each factor as one digit of two mixed-radix numbers, lowest digit first: of the index along its hardware axis, and of
// the coordinate along its dimension. So in
//
//     <reg 8 d1, lane 16 d1, lane 2 d0, warp 4 d0, reg 3 d1>
//
// register r of lane l of warp w holds row l / 16 + 2 w, column r % 8 + 8 (l % 16) + 128 (r / 8). The radix is mixed
// because the widths of real models, such as 7168, 2880 and 160, are not powers of two.
//
// A `copy` factor belongs to no dimension: the threads that differ only in that digit hold the same elements. A
// dimension's factors may multiply to more than its size. The excess is padding, which holds anything; loads, stores
// and reductions leave it out.
#pragma once

#include <optional>

#include "dialects/mlir.h"
#include "dialects/tile/hardware.h"

namespace warpsmith::tile {

enum class Axis : uint8_t { Register, Lane, Warp };

struct Factor {
  static constexpr int64_t kCopy = -1;

  Axis axis;
  int64_t size;
  int64_t dim;

  bool operator==(const Factor&) const = default;
};

inline llvm::hash_code hash_value(const Factor& factor) {  // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(factor.axis, factor.size, factor.dim);
}

/// A factor with its place values.
struct Digit : Factor {
  int64_t axisStride;
  int64_t dimStride;

  bool operator==(const Digit&) const = default;
};

using Coordinates = SmallVector<int64_t, 4>;

class Layout {
 public:
  /// Drops factors of size 1 and merges neighbours, so that equal lists usually mean equal layouts.
  explicit Layout(ArrayRef<Factor> factors = {});

  bool operator==(const Layout&) const = default;
  [[nodiscard]] ArrayRef<Factor> factors() const { return factors_; }
  [[nodiscard]] SmallVector<Digit> digits() const;
  /// The digits of lanes, then of warps.
  [[nodiscard]] SmallVector<Digit> threadDigits() const;

  /// How many registers, lanes or warps the layout uses.
  [[nodiscard]] int64_t count(Axis axis) const;
  /// Those of them that `dim` is spread over.
  [[nodiscard]] int64_t count(Axis axis, int64_t dim) const;
  /// The size of `dim` with its padding.
  [[nodiscard]] int64_t extent(int64_t dim) const;
  /// How many neighbours along `dim` one thread holds.
  [[nodiscard]] int64_t run(int64_t dim) const;

  /// What each register adds to its thread's coordinates.
  [[nodiscard]] SmallVector<Coordinates> registerOffsets(int64_t rank) const;
  /// The register with this offset, if there is one.
  [[nodiscard]] std::optional<int64_t> registerAt(ArrayRef<int64_t> offset) const;
  /// The most that a thread adds to a register's offset along `dim`.
  [[nodiscard]] int64_t largestThreadOffset(int64_t dim) const;

  /// Keeps only `dims`, renumbered from 0. Threads that differed along the others become copies.
  [[nodiscard]] Layout keep(ArrayRef<int64_t> dims) const;
  [[nodiscard]] Layout without(int64_t dim, int64_t rank) const;
  /// The same threads, with as many registers as `size` elements along `dim` need.
  [[nodiscard]] Layout resized(int64_t dim, int64_t size) const;
  /// The layout under which a reshape moves nothing, if there is one.
  [[nodiscard]] std::optional<Layout> reshaped(ArrayRef<int64_t> from, ArrayRef<int64_t> to) const;

 private:
  SmallVector<Factor> factors_;
};

}  // namespace warpsmith::tile
