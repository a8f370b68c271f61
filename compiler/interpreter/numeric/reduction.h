#pragma once

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

/// An f32 sum in any order, term by term.
class RunningSum {
 public:
  RunningSum& add(const Number& term);
  Number result() const;

 private:
  Number sum_;
  /// The sum of the magnitudes.
  double size_ = 0;
  double count_ = 0;
  bool isUndecided_ = false;
};

Number sumOf(std::span<const Number> terms);
/// NaN if there is one.
Number largestOf(std::span<const Number> terms);
Number smallestOf(std::span<const Number> terms);

enum class Reduction : uint8_t { Add, Max, Min };

/// Of f32 or of i32. No terms give 0, the lowest value or the highest.
Number combine(Reduction reduction, std::span<const Number> terms, const Format& format);
Tensor reduce(Reduction reduction, const Tensor& source, size_t dim);

struct Ranking {
  Tensor values;
  Tensor indices;
  /// Has the shape of the keys.
  Tensor chosen;
};

/// Along the last dimension. `eligible` may be null.
Ranking topK(const Tensor& keys, const Tensor* eligible, int64_t k);

}  // namespace warpsmith::reference
