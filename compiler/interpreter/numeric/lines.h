// Work along the last dimension. A tensor that is passed by pointer may be null.
#pragma once

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

struct Choice {
  int64_t k;
  const Tensor* eligible;
  /// For each line: how many keys it has, and how many it may give.
  const Tensor* lengths;
  const Tensor* counts;
  bool byIndex;
};

struct Chosen {
  Tensor keys;
  Tensor indices;
};

Chosen chooseFromLines(const Tensor& keys, const Choice& choice);
Chosen cutoff(const Tensor& keys, const Tensor* weights, const Tensor& budgets, const Tensor* lengths);

Tensor cumulativeSums(const Tensor& source);
Tensor chunk(const Tensor& source, Shape shape, Number fill, const Tensor* picks, const Tensor* lengths);

}  // namespace warpsmith::reference
