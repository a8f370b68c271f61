// Sums of products as tensor cores round them.
//
// All products and the addend are aligned to the largest exponent among them and cut to a fixed number of fraction
// bits. They are then added exactly, and the sum is cut again. Every cut is toward zero.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/simulator/numerics/float_format.h"

namespace warpsmith::sim {

struct Factor {
  /// An extreme factor is infinite, or so large or small that a float may not hold its products.
  enum Kind : uint8_t { kOrdinary = 0, kExtreme = 1, kNan = 2 };

  /// Of an extreme factor, this is only the significand.
  float value;
  /// As the format stores it, so a subnormal has the smallest normal's.
  int16_t exponent;
  Kind kind;

  static Factor of(double value, int minExponent);
  double exact() const;
  /// `scale` is a power of two, or NaN.
  Factor times(float scale) const;
};

struct Precision {
  int fractionBits;
  int resultBits;
};

inline constexpr Precision kFullPrecision{25, 23};
/// Of Hopper's FP8 wgmma and Ada's FP8 mma.
inline constexpr Precision kFp8Precision{13, 13};

struct Addend {
  double value;
  int exponent;
};

float fusedSum(std::span<const Addend> products, float addend, Precision precision);

/// Sixteen rows of a matrix, arranged for multiplying them with one column at a time.
class RowBlock {
 public:
  static constexpr int kRows = 16;
  static constexpr int kMaxDepth = 32;
  using Sums = std::array<float, kRows>;

  void set(int row, std::span<const Factor> factors);
  /// Adds the products from `firstK` on, as many as `column` has, to the sums in one step.
  void multiplyAdd(int firstK, std::span<const Factor> column, Precision precision, Sums& sums) const;

 private:
  float exactSum(int row, int firstK, std::span<const Factor> column, Precision precision, float addend) const;

  std::array<std::array<Factor, kMaxDepth>, kRows> factors_;
  std::array<std::array<float, kRows>, kMaxDepth> values_;
  std::array<std::array<int16_t, kRows>, kMaxDepth> exponents_;
  /// The union of each row's kinds.
  std::array<uint8_t, kRows> kinds_;
};

}  // namespace warpsmith::sim
