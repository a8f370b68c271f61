#pragma once

#include <array>
#include <functional>
#include <optional>

#include "compiler/interpreter/numeric/tensor.h"

namespace warpsmith::reference {

/// How far a correct kernel's result may be from the exact one, before it is rounded.
struct Accuracy {
  double relative = 0;
  /// More relative error for each unit of the first operand, as when exp scales its argument.
  double relativePerUnit = 0;
  double absolute = 0;
  /// Subnormal operands and results may be taken as zero.
  bool flushes = false;
  /// The result may go on unrounded, as a product does into a fused add.
  bool mayStayUnrounded = false;
};

using Operands = std::span<const Tensor* const>;

/// Takes up to three operands. Between zeros it must rise or fall in each, so that its extremes lie at their bounds.
using FloatFunction = double (*)(double, double, double);
Tensor mapFloats(FloatFunction function, Operands operands, Format format, const Accuracy& accuracy);

/// For ops that take or give integers. The result is undecided if an operand is inexact, or if `function` gives
/// nothing.
Tensor mapExactly(const std::function<std::optional<Number>(const Number&, const Number&)>& function, Operands operands,
                  Format format);

/// Whether the comparison holds when the left is less, equal, greater, or unordered.
using Outcomes = std::array<bool, 4>;
Tensor compareFloats(Outcomes outcomes, const Tensor& left, const Tensor& right);

/// `condition` may be a scalar.
Tensor select(const Tensor& condition, const Tensor& whenTrue, const Tensor& whenFalse);

/// Truncates towards zero. A value out of range is undecided.
Tensor floatsToIntegers(const Tensor& source, Format format);

}  // namespace warpsmith::reference
