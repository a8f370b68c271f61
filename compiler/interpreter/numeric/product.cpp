#include "compiler/interpreter/numeric/product.h"

#include <algorithm>

namespace warpsmith::reference {
namespace {

// The tensor cores add 32 products to a running sum at a time, each cut to 13 bits below the largest of them all. The
// sum moves to f32 every 128 at the latest.
constexpr int64_t kStep = 32;
constexpr int64_t kLongestSum = 128;
constexpr double kStepError = (kStep + 2) * 0x1p-13;
constexpr double kF32Error = 0x1p-22;

int64_t blocks(int64_t size, int64_t block) { return (size + block - 1) / block; }

std::vector<double> scaledRow(const ScaledRows& rows, int64_t row) {
  const int64_t k = rows.codes->shape.back();
  const int64_t scaleRow =
      row / rows.groupRows * blocks(rows.groupRows, rows.blockRows) + row % rows.groupRows / rows.blockRows;
  std::vector<double> values(k);
  for (int64_t i = 0; i < k; ++i)
    values[i] = rows.codes->elements[row * k + i].value *
                rows.scales->elements[scaleRow * blocks(k, rows.blockK) + i / rows.blockK].value;
  return values;
}

Number dot(std::span<const double> a, std::span<const double> b) {
  double total = 0;
  double running = 0;
  double error = std::numeric_limits<float>::min();
  for (size_t first = 0; first < a.size(); first += kStep) {
    if (first % kLongestSum == 0) running = 0;
    double largest = std::abs(running);
    for (size_t i = first; i < std::min<size_t>(first + kStep, a.size()); ++i) {
      const double term = a[i] * b[i];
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
  for (int64_t row = 0; row < std::ssize(groups); ++row) {
    if (groups[row] < 0) continue;
    const std::vector<double> token = scaledRow(a, row);
    for (int64_t column = 0; column < b.groupRows; ++column)
      product.elements[row * b.groupRows + column] = dot(token, scaledRow(b, groups[row] * b.groupRows + column));
  }
  return product;
}

}  // namespace warpsmith::reference
