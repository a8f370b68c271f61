#include "compiler/interpreter/numeric/format.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace warpsmith::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kPowerOfTwoBias = 127;

uint64_t ones(int count) { return (uint64_t{1} << count) - 1; }

int lowestExponent(const Format& format) { return 2 - (1 << (format.bits - format.mantissaBits - 2)); }

uint64_t infinityPattern(const Format& format) { return ones(format.bits - 1) - ones(format.mantissaBits); }

/// That of the value's last mantissa bit.
int stepExponent(const Format& format, double value) {
  return std::max(std::ilogb(value), lowestExponent(format)) - format.mantissaBits;
}

double roundUpToPowerOfTwo(double value) {
  const double size = std::max(std::abs(value), 0x1p-127);
  if (std::isnan(value) || size > 0x1p127) return kNan;
  const double below = std::ldexp(1.0, std::ilogb(size));
  return below == size ? below : 2 * below;
}

}  // namespace

double Format::largest() const {
  if (kind == Kind::PowerOfTwo) return 0x1p127;
  return decode(kind == Kind::Ieee ? infinityPattern(*this) - 1 : ones(bits - 1) - (kind == Kind::NanOnly ? 1 : 0));
}

double Format::round(double value) const {
  if (bits == 32) return static_cast<float>(value);
  if (kind == Kind::PowerOfTwo) return roundUpToPowerOfTwo(value);
  if (std::isnan(value)) return kind == Kind::Finite ? largest() : value;
  const int step = stepExponent(*this, std::isinf(value) ? 0 : value);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  const double limit = largest();
  return std::abs(rounded) <= limit ? rounded : std::copysign(bits <= 8 ? limit : kInfinity, value);
}

uint64_t Format::encode(double value) const {
  if (kind == Kind::PowerOfTwo) return std::isnan(value) ? ones(bits) : std::ilogb(value) + kPowerOfTwoBias;
  if (std::isnan(value)) return ones(bits - 1);
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (bits - 1) : 0;
  if (std::isinf(value)) return sign | infinityPattern(*this);
  const int step = stepExponent(*this, value);
  // The leading one of a normal number carries into the exponent field.
  const uint64_t exponent = step + mantissaBits - lowestExponent(*this);
  return sign | ((exponent << mantissaBits) + static_cast<uint64_t>(std::ldexp(std::abs(value), -step)));
}

double Format::decode(uint64_t pattern) const {
  if (kind == Kind::PowerOfTwo) {
    const auto byte = static_cast<int>(pattern & ones(bits));
    return byte == 255 ? kNan : std::ldexp(1.0, byte - kPowerOfTwoBias);
  }
  const uint64_t size = pattern & ones(bits - 1);
  const double sign = ((pattern >> (bits - 1)) & 1) != 0 ? -1 : 1;
  if (kind == Kind::Ieee && size >= infinityPattern(*this))
    return size == infinityPattern(*this) ? sign * kInfinity : kNan;
  if (kind == Kind::NanOnly && size == ones(bits - 1)) return kNan;
  const auto exponent = static_cast<int>(size >> mantissaBits);
  const uint64_t mantissa = (size & ones(mantissaBits)) + (exponent != 0 ? uint64_t{1} << mantissaBits : 0);
  return sign *
         std::ldexp(static_cast<double>(mantissa), std::max(exponent, 1) - 1 + lowestExponent(*this) - mantissaBits);
}

int64_t Format::wrap(int64_t value) const {
  if (bits == 1) return value & 1;
  return static_cast<int64_t>(static_cast<uint64_t>(value) << (64 - bits)) >> (64 - bits);
}

}  // namespace warpsmith::reference
