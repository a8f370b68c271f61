#include "runtime/simulator/numerics/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/simulator/lanes.h"

namespace warpsmith::sim {
namespace {

constexpr float kNan = std::bit_cast<float>(0x7FFFFFFFU);

bool roundsAway(Rounding rounding, bool negative, bool odd, uint64_t rest, uint64_t half) {
  switch (rounding) {
    case Rounding::NearestEven: return rest + (odd ? 1 : 0) > half;
    case Rounding::NearestAway: return rest >= half;
    case Rounding::Down: return negative && rest != 0;
    case Rounding::Up: return !negative && rest != 0;
    case Rounding::TowardZero: break;
  }
  return false;
}

}  // namespace

float FloatFormat::decode(uint32_t code) const {
  if (exponentBits == 8) return std::bit_cast<float>(code << (23 - mantissaBits));
  const uint32_t magnitude = code & (signBit() - 1);
  float value = kNan;
  if (magnitude <= largestFinite()) {
    const int field = static_cast<int>(magnitude >> mantissaBits);
    const uint32_t significand = (magnitude & lowBits(mantissaBits)) | (field != 0 ? 1U << mantissaBits : 0);
    const int exponent = std::max(field, 1) - 1 + minExponent() - mantissaBits;
    value = static_cast<float>(significand) * std::bit_cast<float>((exponent + 127) << 23);
  } else if (specials == Specials::InfinityAndNan && magnitude == largestFinite() + 1) {
    value = std::numeric_limits<float>::infinity();
  }
  return (code & signBit()) != 0 ? -value : value;
}

uint32_t FloatFormat::encode(double value, Rounding rounding, bool saturate) const {
  if (std::isnan(value)) return signBit() - 1;
  const bool negative = std::signbit(value);
  const uint64_t magnitude = std::bit_cast<uint64_t>(value) & lowBits(63);
  const int exponent = static_cast<int>(magnitude >> 52) - 1023;
  const uint64_t significand = (magnitude & lowBits(52)) | (exponent > -1023 ? uint64_t{1} << 52 : 0);
  const int kept = std::max(exponent, minExponent());
  const int dropped = std::min(52 - mantissaBits + kept - exponent, 62);

  uint64_t code = (static_cast<uint64_t>(kept - minExponent()) << mantissaBits) + (significand >> dropped);
  if (roundsAway(rounding, negative, (code & 1) != 0, significand & lowBits(dropped), uint64_t{1} << (dropped - 1))) {
    ++code;
  }
  if (code > largestFinite()) {
    const bool reachesInfinity = std::isinf(value) || roundsAway(rounding, negative, false, 2, 1);
    code = largestFinite() + (reachesInfinity && !saturate && specials == Specials::InfinityAndNan ? 1 : 0);
  }
  return static_cast<uint32_t>(code) | (negative ? signBit() : 0);
}

float decodeUe8m0(uint8_t code) {
  if (code == 0xFF) return kNan;
  return code == 0 ? 0x1p-127F : std::bit_cast<float>(uint32_t{code} << 23);
}

uint8_t encodeUe8m0(float value, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return 0xFF;
  uint32_t code = std::bit_cast<uint32_t>(value) >> 23 & 0xFF;
  if (rounding == Rounding::Up && code < 0xFF && std::fabs(value) > decodeUe8m0(code)) ++code;
  return saturate ? std::min(code, 0xFEU) : code;
}

double addToOdd(double a, double b) {
  const double sum = a + b;
  const double fromB = sum - a;
  const double error = (a - (sum - fromB)) + (b - fromB);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), error));
}

}  // namespace warpsmith::sim
