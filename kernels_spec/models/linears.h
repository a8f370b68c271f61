// Goes through a family's `linears` layer by layer, and collects the different ways in which each is stored.
#pragma once

#include <map>

#include "kernels_spec/models/checkpoint.h"
#include "kernels_spec/models/formula.h"
#include "kernels_spec/models/matrix.h"

namespace warpsmith {

struct Parallelism {
  int64_t tensor = 1;
  int64_t expert = 1;
};

/// An entry of `linears` in those layers in which it has the same shapes and the same format.
struct Linear {
  const Json* pattern = nullptr;
  std::string name;
  /// By the name of their argument.
  std::vector<std::pair<std::string, Matrix>> matrices;
  WeightFormat format;
  /// Empty for what is outside the layers.
  std::vector<int64_t> layers;
};

class LinearCollector {
 public:
  LinearCollector(Formulas& formulas, Parallelism parallelism, int64_t layers)
      : formulas_(&formulas), parallelism_(parallelism), layers_(layers) {}

  /// The quantised come first, and of those the most common.
  std::vector<Linear> collect(const Json& pattern, const Quantization& quantization);

 private:
  Matrix matrixOf(const Json& pattern);
  std::vector<Linear> inLayer(const Json& pattern, const Quantization& quantization, int64_t layer);

  Formulas* formulas_;
  Parallelism parallelism_;
  int64_t layers_;
  /// By modules and layer. Several kernels read the same experts, and there may be a thousand of them.
  std::map<std::pair<std::vector<std::string>, int64_t>, WeightFormat> formats_;
};

}  // namespace warpsmith
