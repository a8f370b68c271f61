#pragma once

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

struct Sorted {
  Tensor places, offsets, counts;
};

/// One undecided key leaves everything undecided.
Sorted countingSort(const Tensor& keys, int64_t buckets, int64_t align);

/// Rows that nothing goes to are unwritten.
Tensor scatterRows(const Tensor& source, const Tensor& places, int64_t rows);

}  // namespace warpsmith::reference
