// Which part of a value a tile holds, and arithmetic on tiles that are stored only along the dimensions they vary
// along.
#pragma once

#include "dialects/fuse/builder.h"

namespace warpsmith {

using Dims = SmallVector<int64_t, 4>;

/// A block's part of a value. A row's scale stays one number a row until it meets the row's elements.
struct Tile {
  /// A scalar if `dims` is empty.
  Value value;
  /// The dimensions of the placement's shape that it has, in rising order.
  Dims dims;

  bool operator==(const Tile&) const = default;
  explicit operator bool() const { return static_cast<bool>(value); }
};

/// The coordinates along one dimension of a value: `index` * `scale` + `origin` + the tile's own along `tileDim`.
struct DimRange {
  std::optional<int64_t> tileDim;
  /// An i64, or null. Beside a `tileDim` and without a `mask`, it is a scalar that moves the tile by whole tiles.
  Tile index;
  int64_t scale = 1;
  int64_t origin = 0;
  /// If not 0, the coordinates may pass the end of a static dimension, but stay below `origin` + `reach`.
  int64_t reach = 0;
  /// Which of the coordinates exist. Null if all do.
  Tile mask;
  /// How many of the tiler's loops the index may vary with.
  size_t depth = 0;

  bool operator==(const DimRange&) const = default;
  [[nodiscard]] bool variesAlong(int64_t dim) const;
};

struct Placement {
  /// The tile's shape.
  Dims shape;
  /// One for each dimension of the value.
  SmallVector<DimRange, 4> ranges;
  /// A tile dimension that even a value without it may have. Default layouts rely on dimension 0 counting rows.
  std::optional<int64_t> keptDim;

  bool operator==(const Placement&) const = default;
  /// Whether one tile dimension holds all of `dim`, which has `size` elements.
  [[nodiscard]] bool holdsWhole(int64_t dim, int64_t size) const;
  [[nodiscard]] size_t depth() const;
  [[nodiscard]] Dims allDims() const { return llvm::to_vector<4>(llvm::seq(std::ssize(shape))); }
  /// The tile dimensions that some range varies along, and the kept one.
  [[nodiscard]] Dims usedDims() const;
  /// Keeps only these tile dimensions, renumbered from 0.
  [[nodiscard]] Placement keep(const Dims& dims) const;
  [[nodiscard]] Placement withRanges(ArrayRef<DimRange> others) const;
  /// Gives `dim` a new tile dimension, ahead of those of the value's later dimensions. Returns its position.
  int64_t span(int64_t dim, int64_t size);
};

/// Writes arithmetic on tiles of one shape.
class TileBuilder {
 public:
  TileBuilder(fuse::Builder& device, ArrayRef<int64_t> shape) : device_(&device), shape_(shape) {}

  /// Repeats a tile along the rest of `dims`, or of the whole shape.
  [[nodiscard]] Value expand(const Tile& tile, const Dims& dims) const;
  [[nodiscard]] Value expand(const Tile& tile) const;
  /// Calls `compute` with the operands in one shape, the smallest that holds them all.
  Tile map(ArrayRef<Tile> operands, function_ref<Value(ArrayRef<Value>)> compute) const;
  /// Null tiles always hold.
  [[nodiscard]] Tile both(const Tile& a, const Tile& b) const;
  /// A null `no` is zero bits.
  [[nodiscard]] Tile select(const Tile& condition, const Tile& yes, const Tile& no = {}) const;
  /// A copy of an elementwise op, unless its operands make it needless.
  Tile elementwise(Operation* op, ArrayRef<Tile> operands) const;

  [[nodiscard]] Tile coordinates(const DimRange& range, Type element) const;
  /// Which coordinates lie within a static dimension. Null if all do, or all that the range's mask leaves.
  [[nodiscard]] Tile inside(const DimRange& range, int64_t size) const;

 private:
  [[nodiscard]] Dims sizesOf(const Dims& dims) const;

  fuse::Builder* device_;
  Dims shape_;
};

/// The dimensions that either has.
Dims unite(const Dims& a, const Dims& b);

}  // namespace warpsmith
