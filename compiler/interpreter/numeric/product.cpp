#include "compiler/interpreter/numeric/product.h"

#include <algorithm>
#include <map>

namespace warpsmith::reference {
namespace {

// The tensor cores add 32 products to a running sum at a time, each cut to 13 bits below the largest of them all. The
// sum moves to f32 every 128 at the latest.
constexpr int64_t kStep = 32;
constexpr int64_t kLongestSum = 128;
constexpr double kStepError = (kStep + 2) * 0x1p-13;
constexpr double kF32Error = 0x1p-22;

int64_t blocks(int64_t size, int64_t block) { return (size + block - 1) / block; }

struct Factor {
  double value;
  /// Not 0 when an earlier stage computed the operand.
  double radius;
};

std::vector<Factor> scaledRow(const ScaledRows& rows, int64_t row) {
  const int64_t k = rows.codes->shape.back();
  const int64_t scaleRow =
      row / rows.groupRows * blocks(rows.groupRows, rows.blockRows) + row % rows.groupRows / rows.blockRows;
  std::vector<Factor> values(k);
  for (int64_t i = 0; i < k; ++i) {
    const Number& code = rows.codes->elements[row * k + i];
    const Number& scale = rows.scales->elements[scaleRow * blocks(k, rows.blockK) + i / rows.blockK];
    values[i] = {code.value * scale.value, 0};
    if (!code.isExact() || !scale.isExact())
      values[i].radius = code.radius() * std::abs(scale.value) + std::abs(code.value) * scale.radius();
  }
  return values;
}

/// Operands that may have been rounded the other way were rounded independently, so their effects add in squares.
double inheritedError(std::span<const Factor> a, std::span<const Factor> b) {
  constexpr double kDeviations = 3;
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].radius == 0 && b[i].radius == 0) continue;
    const double effect = a[i].radius * std::abs(b[i].value) + std::abs(a[i].value) * b[i].radius;
    squares += effect * effect;
  }
  return std::isnan(squares) ? kInfinity : kDeviations * std::sqrt(squares);
}

Number dot(std::span<const Factor> a, std::span<const Factor> b) {
  double total = 0;
  double running = 0;
  double error = std::numeric_limits<float>::min() + inheritedError(a, b);
  if (std::isinf(error)) return Number::undecided();
  for (size_t first = 0; first < a.size(); first += kStep) {
    if (first % kLongestSum == 0) running = 0;
    double largest = std::abs(running);
    for (size_t i = first; i < std::min<size_t>(first + kStep, a.size()); ++i) {
      const double term = a[i].value * b[i].value;
      largest = std::max(largest, std::abs(term));
      running += term;
      total += term;
    }
    error += kStepError * std::max(largest, std::abs(running)) + kF32Error * std::abs(total);
    if (std::isnan(total)) return std::isfinite(largest) ? Number::exactly(total) : Number::undecided(total);
    if (std::abs(total) + error > std::numeric_limits<float>::max()) return Number::undecided(total);
  }
  const Format f32;
  return {f32.round(total), f32.round(total - error), f32.round(total + error)};
}

}  // namespace

Tensor scaledProduct(const ScaledRows& a, const ScaledRows& b, std::span<const int64_t> groups, Shape shape) {
  Tensor product(Format(), std::move(shape));
  std::ranges::fill(product.elements, Number::undecided());
  std::map<int64_t, std::vector<std::pair<int64_t, std::vector<Factor>>>> tokensOfGroup;
  for (int64_t row = 0; row < std::ssize(groups); ++row)
    if (groups[row] >= 0) tokensOfGroup[groups[row]].emplace_back(row, scaledRow(a, row));
  for (const auto& [group, tokens] : tokensOfGroup) {
    for (int64_t column = 0; column < b.groupRows; ++column) {
      const std::vector<Factor> weights = scaledRow(b, group * b.groupRows + column);
      for (const auto& [row, token] : tokens) product.elements[row * b.groupRows + column] = dot(token, weights);
    }
  }
  return product;
}

}  // namespace warpsmith::reference
