#pragma once

#include "lowering/analysis/column_split.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

/// The part of a kernel's rows that one block works on.
struct BlockShare {
  int64_t rows = 1;
  /// For each dynamic dimension, by its symbol: each row's index along it, as an i64 tile of `rows`. The
  /// empty symbol stands for a static dimension that comes before a dynamic one.
  llvm::StringMap<Value> indices;
  /// Which rows exist, as an i1 tile of `rows`. Null if all do.
  Value mask;

  /// Without a split, the block has whole rows. With one, it has `strips` of each from `firstStrip` (an i64) on.
  std::optional<ColumnSplit> split;
  int64_t strips = 0;
  Value firstStrip;

  /// How the ports that have rows are read and written.
  tile::Access access = tile::Access::Plain;
};

/// Emits the ops of a fuse.kernel on the tiles of one block, each when it is first asked for.
///
/// A tensor's dynamic dimensions, which must come first, become the tile's dimension 0. A tensor without any gets that
/// dimension too, and is the same in each row.
class TileBody {
 public:
  TileBody(ProgramBuilder& program, TensorAccess& access, fuse::Builder& device, BlockShare share)
      : program_(&program), access_(&access), device_(&device), share_(std::move(share)) {}

  /// Gives a value that the schedule computes itself.
  void bind(Value value, Value tile) { tiles_[value] = tile; }
  Value tileOf(Value value);
  /// Starts the loads among `values` now, ahead of their uses.
  void loadInputs(ArrayRef<Value> values);
  /// Writes the block's part of an output.
  void store(const fuse::Port& port);

  [[nodiscard]] SmallVector<int64_t> tileShape(Value value) const;
  /// Where the tile of `value` lies in a port of its shape.
  Window windowOf(Value value, bool sameInEachRow = false);

 private:
  Value load(Value value);
  void storeScattered(const fuse::Port& port, fuse::ScatterOp scatter);
  void emit(Operation* op);
  Value emitRearranged(Operation* op);
  [[nodiscard]] Type tileType(Value value) const;
  [[nodiscard]] Value rowIndex(Value value, int64_t dim) const;
  /// The first of the block's columns of `value`, as an i64.
  Value firstColumn(Value value);
  /// Which elements of the tile of `value` lie before `columns`. Null if all do.
  Value beforeColumn(Value value, int64_t columns);

  ProgramBuilder* program_;
  TensorAccess* access_;
  fuse::Builder* device_;
  BlockShare share_;
  DenseMap<Value, Value> tiles_;
};

/// `roots` and every value that they depend on, operands first. The search stops at `given`, and at slices of inputs.
SmallVector<Value> valuesBehind(ValueRange roots, ArrayRef<Value> given = {});

}  // namespace warpsmith
