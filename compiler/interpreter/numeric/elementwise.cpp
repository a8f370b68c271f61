#include "compiler/interpreter/numeric/elementwise.h"

#include <algorithm>

namespace warpsmith::reference {
namespace {

constexpr double kSmallestNormal = std::numeric_limits<float>::min();

/// The points of an operand's range where a function can have an extreme.
class Extremes {
 public:
  Extremes(Number number, bool flushes) {
    for (const double bound : {number.low, number.high}) {
      if (flushes && std::abs(bound) < kSmallestNormal) number.admit(std::copysign(0.0, bound));
    }
    points_ = {number.low, number.high, -0.0, 0.0};
    if (!number.isExact()) count_ = std::signbit(number.low) == std::signbit(number.high) ? 2 : 4;
  }
  const double* begin() const { return points_.data(); }
  const double* end() const { return points_.data() + count_; }

 private:
  std::array<double, 4> points_{};
  size_t count_ = 1;
};

void admitResult(Number& result, double exact, double operand, const Format& format, const Accuracy& accuracy) {
  const double relative = accuracy.relative + (accuracy.relativePerUnit * std::min(std::abs(operand), 200.0));
  const double error = std::isfinite(exact) ? (std::abs(exact) * relative) + accuracy.absolute : 0;
  if (error > 0) {
    result.admit(format.round(exact - error));
    result.admit(format.round(exact + error));
  } else {
    result.admit(format.round(exact));
  }
  if (accuracy.mayStayUnrounded) result.admit(exact);
  if (accuracy.flushes && std::abs(exact) - error < kSmallestNormal) result.admit(std::copysign(0.0, exact));
}

Number applyToRanges(FloatFunction function, const std::array<Number, 3>& in, const Format& format,
                     const Accuracy& accuracy) {
  Number result = Number::exactly(format.round(function(in[0].value, in[1].value, in[2].value)));
  if (std::ranges::any_of(in, &Number::isUndecided)) return Number::undecided(result.value);
  for (const double a : Extremes(in[0], accuracy.flushes)) {
    for (const double b : Extremes(in[1], accuracy.flushes)) {
      for (const double c : Extremes(in[2], accuracy.flushes))
        admitResult(result, function(a, b, c), a, format, accuracy);
    }
  }
  return result;
}

Number compareRanges(Outcomes outcomes, const Number& a, const Number& b) {
  const auto possible = [](const Number& x, const Number& y) {
    return Outcomes{x.low < y.high, x.low <= y.high && y.low <= x.high, x.high > y.low,
                    std::isnan(x.low) || std::isnan(y.low) || x.isUndecided() || y.isUndecided()};
  };
  const Outcomes nominal = possible(Number::exactly(a.value), Number::exactly(b.value));
  const bool holds = outcomes[std::ranges::find(nominal, true) - nominal.begin()];
  bool decided = true;
  const Outcomes all = possible(a, b);
  for (size_t i = 0; i < all.size(); ++i) decided &= !all[i] || outcomes[i] == holds;
  return Number::ofInteger(holds ? 1 : 0, decided);
}

template <typename Function>
Tensor generate(Format format, const Shape& shape, const Function& elementAt) {
  Tensor result(format, shape);
  for (size_t i = 0; i < result.elements.size(); ++i) result.elements[i] = elementAt(i);
  return result;
}

}  // namespace

Tensor mapFloats(FloatFunction function, Operands operands, Format format, const Accuracy& accuracy) {
  return generate(format, operands.front()->shape, [&](size_t i) {
    std::array<Number, 3> in;
    for (size_t k = 0; k < operands.size(); ++k) in[k] = operands[k]->elements[i];
    return applyToRanges(function, in, format, accuracy);
  });
}

Tensor mapExactly(const std::function<std::optional<Number>(const Number&, const Number&)>& function, Operands operands,
                  Format format) {
  return generate(format, operands.front()->shape, [&](size_t i) {
    const Number& a = operands.front()->elements[i];
    const Number& b = operands.back()->elements[i];
    const Number result = function(a, b).value_or(Number::undecided(Number::ofBits(0, format).value));
    return a.isExact() && b.isExact() ? result : Number::undecided(result.value);
  });
}

Tensor compareFloats(Outcomes outcomes, const Tensor& left, const Tensor& right) {
  return generate({Format::Kind::Integer, 1}, left.shape,
                  [&](size_t i) { return compareRanges(outcomes, left.elements[i], right.elements[i]); });
}

Tensor select(const Tensor& condition, const Tensor& whenTrue, const Tensor& whenFalse) {
  return generate(whenTrue.format, whenTrue.shape, [&](size_t i) {
    const Number& choice = condition.elements[condition.shape.empty() ? 0 : i];
    Number result = (choice.integer() != 0 ? whenTrue : whenFalse).elements[i];
    if (!choice.isUndecided()) return result;
    const Number& other = (choice.integer() != 0 ? whenFalse : whenTrue).elements[i];
    if (!whenTrue.format.isFloat() && result.integer() != other.integer()) return Number::undecided(result.value);
    result.admit(other.low);
    result.admit(other.high);
    return result;
  });
}

Tensor floatsToIntegers(const Tensor& source, Format format) {
  const double limit = std::ldexp(1.0, format.bits - 1);
  return generate(format, source.shape, [&](size_t i) {
    const Number& number = source.elements[i];
    const double whole = std::trunc(number.value);
    if (std::isnan(whole) || whole < -limit || whole >= limit) return Number::undecided();
    return Number::ofInteger(format.wrap(static_cast<int64_t>(whole)),
                             std::trunc(number.low) == std::trunc(number.high));
  });
}

}  // namespace warpsmith::reference
