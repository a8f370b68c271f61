#include "compiler/interpreter/numeric/product.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace warpsmith::reference {
namespace {

// The tensor cores add up to 32 products of codes to a running sum at a time. Each, and the sum, is first cut to 13
// bits below the largest exponent among them, and the result is cut to 13 bits. A product has at most 8 bits, so only
// small ones lose any. The sum is scaled and moves to f32 when a scale changes, and every 128 at the latest.
constexpr int64_t kStep = 32;
constexpr int64_t kLongestSum = 128;
constexpr double kCut = 0x1p-13;
/// Of a step whose scales are in the instruction or in bf16 factors, and which keeps 25 bits.
constexpr double kF32Error = 0x1p-19;

int64_t blocks(int64_t size, int64_t block) { return (size + block - 1) / block; }

/// The power of two at or below a magnitude.
double binade(double size) { return std::bit_cast<double>(std::bit_cast<uint64_t>(size) & 0x7FF0'0000'0000'0000); }

struct Factor {
  double value;
  /// Not 0 when an earlier stage computed the operand.
  double radius;
  double code;
  double scale;
  /// 2 to the largest exponent that the code may be stored with; a subnormal has the smallest normal's.
  double unit;
};

std::vector<Factor> scaledRow(const ScaledRows& rows, int64_t row) {
  const int64_t k = rows.codes->shape.back();
  const int64_t scaleRow =
      row / rows.matrixRows * blocks(rows.matrixRows, rows.blockRows) + row % rows.matrixRows / rows.blockRows;
  const Format& format = rows.codes->format;
  const double leastNormal = format.decode(uint64_t{1} << format.mantissaBits);
  std::vector<Factor> values(k);
  for (int64_t i = 0; i < k; ++i) {
    const Number& code = rows.codes->elements[row * k + i];
    const Number scale = rows.scales != nullptr
                             ? rows.scales->elements[scaleRow * blocks(k, rows.blockK) + i / rows.blockK]
                             : Number::exactly(1);
    values[i] = {code.value * scale.value, 0, code.value, scale.value};
    if (!code.isExact() || !scale.isExact())
      values[i].radius = code.radius() * std::abs(scale.value) + std::abs(code.value) * scale.radius();
    const double size = std::abs(code.value) + (code.isExact() ? 0 : code.radius());
    // Products of 16-bit floats are added with all the bits of an f32.
    values[i].unit = size == 0 || rows.scales == nullptr ? 0 : binade(std::max(size, leastNormal));
  }
  return values;
}

/// Under FP8, a kernel may move the powers of two that scale 4-bit weights into their codes, and sum across them.
bool mayFoldScales(const ScaledRows& a, const ScaledRows& b) {
  return a.scales != nullptr && a.scales->format.bits == 32 && b.codes->format.bits == 4 &&
         b.scales->format.kind == Format::Kind::PowerOfTwo;
}

void foldScales(std::span<Factor> row) {
  for (Factor& factor : row) factor = {factor.value, factor.radius, factor.value, 1, factor.unit * factor.scale};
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

/// A sum of products of codes, in the tensor cores.
class RunningSum {
 public:
  /// Returns the most that this step loses.
  double add(std::span<const Factor> a, std::span<const Factor> b) {
    double unit = binade(largest());
    for (size_t i = 0; i < a.size(); ++i) unit = std::max(unit, a[i].unit * b[i].unit);
    if (unit == 0) return 0;
    // A finer cut loses no more of a product than this one.
    const double cut = unit * kCut;
    const double perCut = 1 / cut;
    double sum = 0;
    double lost = largest() == 0 ? 0 : cut;
    for (size_t i = 0; i < a.size(); ++i) {
      const double term = a[i].code * b[i].code;
      const double cuts = std::abs(term) * perCut;
      lost += cut * (a[i].radius == 0 && b[i].radius == 0 ? cuts - std::floor(cuts) : 1);
      sum += term;
    }
    low_ = std::min(low_, 0.0) + sum - lost;
    high_ = std::max(high_, 0.0) + sum + lost;
    const double last = binade(largest()) * kCut;
    low_ -= last;
    high_ += last;
    return lost + last;
  }

 private:
  double largest() const { return std::max(-low_, high_); }

  /// The range of the sum, at whichever step a kernel began it.
  double low_ = 0;
  double high_ = 0;
};

/// `step` and `depth` divide the k of both scales.
Number dot(std::span<const Factor> a, std::span<const Factor> b, size_t step, size_t depth) {
  double total = 0;
  // No partial total is larger, in whatever order the steps are added.
  double reach = 0;
  // A 16-bit MMA takes half a step, and k may be permuted, so the terms of one sign can overflow before they cancel.
  double positive = 0;
  double negative = 0;
  double error = std::numeric_limits<float>::min() + inheritedError(a, b);
  if (std::isinf(error)) return Number::undecided();
  RunningSum running;
  for (size_t first = 0; first < a.size(); first += step) {
    if (first % depth == 0) running = {};
    const size_t count = std::min(step, a.size() - first);
    double sum = 0;
    double largest = 0;
    for (size_t i = first; i < first + count; ++i) {
      const double term = a[i].value * b[i].value;
      largest = std::max(largest, std::abs(term));
      (term < 0 ? negative : positive) += std::abs(term);
      sum += term;
    }
    total += sum;
    if (std::isnan(total)) return std::isfinite(largest) ? Number::exactly(total) : Number::undecided(total);
    reach += std::abs(sum);
    error += running.add(a.subspan(first, count), b.subspan(first, count)) * std::abs(a[first].scale * b[first].scale);
    error += kF32Error * std::max(largest, reach);
    if (!(std::max({reach, positive, negative}) + error <= std::numeric_limits<float>::max()))
      return Number::undecided(total);
  }
  const Format f32;
  return {f32.round(total), f32.round(total - error), f32.round(total + error)};
}

}  // namespace

Tensor scaledProduct(const ScaledRows& a, const ScaledRows& b, std::span<const int64_t> groups, Shape shape) {
  Tensor product(Format(), std::move(shape));
  std::ranges::fill(product.elements, Number::undecided());
  int64_t depth = kLongestSum;
  const bool folds = mayFoldScales(a, b);
  for (const int64_t block : {a.blockK, folds ? a.blockK : b.blockK})
    if (block < a.codes->shape.back()) depth = std::gcd(depth, block);
  std::map<int64_t, std::vector<std::pair<int64_t, std::vector<Factor>>>> tokensOfGroup;
  for (int64_t row = 0; row < std::ssize(groups); ++row)
    if (groups[row] >= 0) tokensOfGroup[groups[row]].emplace_back(row, scaledRow(a, row));
  const int64_t n = product.shape.back();
  for (const auto& [group, tokens] : tokensOfGroup) {
    for (int64_t column = 0; column < n; ++column) {
      std::vector<Factor> weights = scaledRow(b, group * n + column);
      if (folds) foldScales(weights);
      for (const auto& [row, token] : tokens)
        product.elements[row * n + column] = dot(token, weights, std::gcd(depth, kStep), depth);
    }
  }
  return product;
}

}  // namespace warpsmith::reference
