#include "runtime/simulator/numerics/dot_product.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/simulator/lanes.h"

namespace warpsmith::sim {
namespace {

constexpr int kRows = RowBlock::kRows;
constexpr int kZeroExponent = -4000;
constexpr int kOrdinaryRange = 40;
/// Below every product of ordinary factors, and high enough for the sum to be a normal float.
constexpr int kLowestAlignment = -100;
constexpr float kNan = std::bit_cast<float>(0x7FFFFFFFU);

double powerOfTwo(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }
int exponentField(float value) { return std::bit_cast<int32_t>(value) >> 23 & 0xFF; }

/// Without branches, so that a loop over the rows vectorises.
uint32_t kindOfAddend(float value) {
  const int32_t size = std::bit_cast<int32_t>(value) & 0x7FFFFFFF;
  const uint32_t tiny = (size != 0 ? 1U : 0U) & (size < (127 + kLowestAlignment) << 23 ? 1U : 0U);
  return (tiny | (size >= 254 << 23 ? 1U : 0U)) * Factor::kExtreme | (size > 255 << 23 ? 1U : 0U) * Factor::kNan;
}

// One element for each row.
using FloatRows = float __attribute__((vector_size(4 * kRows)));
using DoubleRows = double __attribute__((vector_size(8 * kRows)));
using ShortRows = int16_t __attribute__((vector_size(2 * kRows)));
using IntRows = int32_t __attribute__((vector_size(4 * kRows)));
using LongRows = int64_t __attribute__((vector_size(8 * kRows)));

/// `fusedSum` of all rows at once, for ordinary factors and addends.
WARPSMITH_SIM_VECTORISED void sumOrdinary(const std::array<float, kRows>* values,
                                          const std::array<int16_t, kRows>* exponents, std::span<const Factor> column,
                                          Precision precision, RowBlock::Sums& sums) {
  FloatRows addends;
  std::memcpy(&addends, &sums, sizeof addends);
  ShortRows largest = __builtin_convertvector((reinterpret_cast<IntRows>(addends) >> 23 & 0xFF) - 127, ShortRows);
  largest = largest > kLowestAlignment ? largest : ShortRows{} + kLowestAlignment;
  for (size_t k = 0; k < column.size(); ++k) {
    ShortRows product;
    std::memcpy(&product, &exponents[k], sizeof product);
    product += column[k].exponent;
    largest = largest > product ? largest : product;
  }
  const IntRows shift = precision.fractionBits - __builtin_convertvector(largest, IntRows);
  const auto scale = reinterpret_cast<FloatRows>((127 + shift) << 23);

  // As many terms as cannot overflow are added in 32 bits.
  const size_t batch = size_t{1} << (28 - precision.fractionBits);
  IntRows part = __builtin_convertvector(addends * scale, IntRows);
  DoubleRows total{};
  for (size_t k = 0; k < column.size(); part = IntRows{}) {
    for (const size_t end = std::min(k + batch, column.size()); k < end; ++k) {
      FloatRows left;
      std::memcpy(&left, &values[k], sizeof left);
      part += __builtin_convertvector(left * column[k].value * scale, IntRows);
    }
    total += __builtin_convertvector(part, DoubleRows);
  }
  const auto cut =
      reinterpret_cast<DoubleRows>(reinterpret_cast<LongRows>(total) & -(int64_t{1} << (52 - precision.resultBits)));
  const FloatRows results = __builtin_convertvector(cut, FloatRows) * reinterpret_cast<FloatRows>((127 - shift) << 23);
  std::memcpy(&sums, &results, sizeof results);
}

}  // namespace

Factor Factor::of(double value, int minExponent) {
  if (std::isnan(value)) return {0, 0, kNan};
  if (std::isinf(value)) return {static_cast<float>(value), 0, kExtreme};
  if (value == 0) return {0, kZeroExponent, kOrdinary};
  const auto exponent = static_cast<int16_t>(
      std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, minExponent));
  if (std::abs(exponent) <= kOrdinaryRange) return {static_cast<float>(value), exponent, kOrdinary};
  return {static_cast<float>(value * powerOfTwo(-exponent)), exponent, kExtreme};
}

double Factor::exact() const {
  if (kind == kNan) return sim::kNan;
  return kind == kExtreme ? value * powerOfTwo(exponent) : value;
}

Factor Factor::times(float scale) const { return of(exact() * scale, exponent + exponentField(scale) - 127); }

float fusedSum(std::span<const Addend> products, float addend, Precision precision) {
  double plain = addend;
  int largest = addend == 0 ? -900 : std::max(exponentField(addend), 1) - 127;
  for (const Addend& product : products) {
    plain += product.value;
    largest = std::max(largest, product.exponent);
  }
  if (!std::isfinite(plain)) return std::isnan(plain) ? kNan : static_cast<float>(plain);
  const double scale = powerOfTwo(precision.fractionBits - largest);
  auto total = static_cast<int64_t>(addend * scale);
  for (const Addend& product : products) total += static_cast<int64_t>(product.value * scale);
  const double sum = static_cast<double>(total) / scale;
  if (std::fabs(sum) >= 0x1p128) return static_cast<float>(sum);
  return std::bit_cast<float>(kF32.encode(sum, Rounding::TowardZero) & ~0U << (23 - precision.resultBits));
}

void RowBlock::set(int row, std::span<const Factor> factors) {
  uint8_t kinds = 0;
  for (size_t k = 0; k < factors.size(); ++k) {
    const Factor factor = factors_[row][k] = factors[k];
    const bool ordinary = factor.kind == Factor::kOrdinary;
    values_[k][row] = ordinary ? factor.value : 0;
    exponents_[k][row] = ordinary ? factor.exponent : int16_t{kZeroExponent};
    kinds |= factor.kind;
  }
  kinds_[row] = kinds;
}

float RowBlock::exactSum(int row, int firstK, std::span<const Factor> column, Precision precision, float addend) const {
  std::array<Addend, kMaxDepth> products;
  for (size_t k = 0; k < column.size(); ++k) {
    const Factor& left = factors_[row][firstK + k];
    products[k] = {left.exact() * column[k].exact(), left.exponent + column[k].exponent};
  }
  return fusedSum({products.data(), column.size()}, addend, precision);
}

void RowBlock::multiplyAdd(int firstK, std::span<const Factor> column, Precision precision, Sums& sums) const {
  uint8_t columnKinds = 0;
  for (const Factor& factor : column) columnKinds |= factor.kind;
  const Sums addends = sums;
  uint32_t unusual = columnKinds;
  for (int row = 0; row < kRows; ++row) unusual |= kinds_[row] | kindOfAddend(addends[row]);
  for (int row = 0; unusual != 0 && row < kRows; ++row) {
    if (kindOfAddend(addends[row]) != Factor::kOrdinary) sums[row] = 0;
  }
  if (columnKinds == 0) sumOrdinary(&values_[firstK], &exponents_[firstK], column, precision, sums);
  for (int row = 0; unusual != 0 && row < kRows; ++row) {
    const uint32_t kinds = kinds_[row] | columnKinds | kindOfAddend(addends[row]);
    if (kinds == Factor::kOrdinary) continue;
    sums[row] = (kinds & Factor::kNan) != 0 ? kNan : exactSum(row, firstK, column, precision, addends[row]);
  }
}

}  // namespace warpsmith::sim
