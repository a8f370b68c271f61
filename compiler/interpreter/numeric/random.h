#pragma once

#include <optional>
#include <random>

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

struct Distribution {
  /// Uniform, with both ends included. Without it, the values suit the type.
  std::optional<std::pair<double, double>> range;
  /// Each row rises from the range's start to its end, like offsets.
  bool sorted = false;
  /// No integer comes twice. Once the range is used up, the rest lie just below it.
  bool distinct = false;
  /// So many elements in a row are equal.
  int64_t run = 1;
  /// Now and then one of these stands in for a value.
  std::vector<double> rare;
};

Tensor randomTensor(Format format, Shape shape, const Distribution& distribution, std::mt19937_64& generator);

}  // namespace warpsmith::reference
