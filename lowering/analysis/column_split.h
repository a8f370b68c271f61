#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// A row's columns are the first static dimension of each value. Where no op looks along the whole of it, the row falls
/// into strips that different blocks can take: single elements for plain arithmetic, or the blocks of a quantiser.
class ColumnSplit {
 public:
  /// `values` are all that the row's work reads or makes. The ops that define those in `given` are not looked at.
  static std::optional<ColumnSplit> find(ArrayRef<Value> values, ArrayRef<Value> given = {});

  [[nodiscard]] int64_t strips() const { return strips_; }
  /// How many of the columns of `value` one strip holds. The last strip may reach past its end.
  [[nodiscard]] int64_t columnsPerStrip(Value value) const;

 private:
  [[nodiscard]] int64_t padded(int64_t columns) const { return paddedTo_.lookup_or(columns, columns); }
  bool keepsStrips(Operation* op) const;

  /// A width that the kernel pads, or cuts a padded one back to, has the strips of the longer one.
  DenseMap<int64_t, int64_t> paddedTo_;
  int64_t strips_ = 0;
};

/// How many dimensions lead up to the last dynamic one and include it, and the sizes of the rest.
int64_t rowRank(Value value);
ArrayRef<int64_t> rowShape(Value value);

/// A slice of an input along its columns, which is read straight from memory. Null for any other value.
fuse::SliceOp asInputSlice(Value value);
/// The input that `value` is read from: whole, as such a slice, or as the only element that it has. Null if it is
/// computed.
Value inputOf(Value value);

}  // namespace warpsmith
