// Binary floating-point formats of up to 32 bits, and rounding into them.
#pragma once

#include <cstdint>

namespace warpsmith::sim {

enum class Rounding { NearestEven, TowardZero, Down, Up, NearestAway };

struct FloatFormat {
  enum class Specials { InfinityAndNan, NanOnly, None };

  int exponentBits;
  int mantissaBits;
  Specials specials = Specials::InfinityAndNan;

  constexpr int bits() const { return 1 + exponentBits + mantissaBits; }
  /// The exponent of the smallest normal number.
  constexpr int minExponent() const { return 2 - (1 << (exponentBits - 1)); }
  constexpr uint32_t signBit() const { return uint32_t{1} << (bits() - 1); }
  constexpr uint32_t largestFinite() const {
    if (specials == Specials::InfinityAndNan) return signBit() - 1 - (uint32_t{1} << mantissaBits);
    return signBit() - (specials == Specials::NanOnly ? 2 : 1);
  }

  /// Ignores bits above the format's own.
  float decode(uint32_t code) const;
  /// NaN becomes the positive code of all ones. A format without infinity always saturates.
  uint32_t encode(double value, Rounding rounding = Rounding::NearestEven, bool saturate = false) const;
};

inline constexpr FloatFormat kF32{8, 23};
inline constexpr FloatFormat kTf32{8, 10};
inline constexpr FloatFormat kBf16{8, 7};
inline constexpr FloatFormat kF16{5, 10};
inline constexpr FloatFormat kE5m2{5, 2};
inline constexpr FloatFormat kE4m3{4, 3, FloatFormat::Specials::NanOnly};
inline constexpr FloatFormat kE3m2{3, 2, FloatFormat::Specials::None};
inline constexpr FloatFormat kE2m3{2, 3, FloatFormat::Specials::None};
inline constexpr FloatFormat kE2m1{2, 1, FloatFormat::Specials::None};

float decodeUe8m0(uint8_t code);
/// Takes the magnitude. `rounding` is TowardZero or Up.
uint8_t encodeUe8m0(float value, Rounding rounding, bool saturate);

/// a + b with the last bit set if it is inexact, so that a later rounding to 32 bits or fewer is correct.
double addToOdd(double a, double b);

}  // namespace warpsmith::sim
