#pragma once

#include "lowering/analysis/loop_axes.h"

namespace warpsmith {

/// A row's columns are the first static dimension of each result. Where no op looks along the whole of it, the row
/// falls into strips that different blocks can take: single elements for plain arithmetic, or the blocks of a
/// quantiser.
class ColumnSplit {
 public:
  /// `axes` has the columns of its roots on the Column axis. Each of `inStrips` can only be had strip by strip.
  static std::optional<ColumnSplit> find(const LoopAxes& axes, ArrayRef<Value> inStrips = {});

  [[nodiscard]] int64_t strips() const { return strips_; }
  /// How many of the columns of `value` one strip holds. The last strip may reach past its end.
  [[nodiscard]] int64_t columnsPerStrip(Value value) const { return columnsPerStrip(rowShape(value).front()); }
  [[nodiscard]] int64_t columnsPerStrip(int64_t columns) const { return padded(columns) / strips_; }
  /// The elements in a row of the largest value that every strip needs all of.
  [[nodiscard]] int64_t repeatedElements() const { return repeatedElements_; }

 private:
  [[nodiscard]] int64_t padded(int64_t columns) const { return paddedTo_.lookup_or(columns, columns); }
  [[nodiscard]] bool keepsStrips(Operation* op, int64_t dim) const;

  /// A width that the kernel pads, or cuts a padded one back to, has the strips of the longer one.
  DenseMap<int64_t, int64_t> paddedTo_;
  int64_t strips_ = 0;
  int64_t repeatedElements_ = 0;
};

}  // namespace warpsmith
