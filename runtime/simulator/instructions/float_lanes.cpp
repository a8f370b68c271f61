#include "runtime/simulator/instructions/float_lanes.h"

#include <algorithm>
#include <cmath>

namespace warpsmith::sim {
namespace {

constexpr uint32_t kCanonicalNan = 0x7FFFFFFF;

float flushed(float value, float smallestNormal) {
  return std::fabs(value) < smallestNormal ? std::copysign(0.0F, value) : value;
}

float smallestNormal(const FloatFormat& format) { return std::bit_cast<float>((format.minExponent() + 127) << 23); }

bool isNan(uint32_t bits) { return (bits & kCanonicalNan) > 0x7F800000; }

}  // namespace

FloatMode takeFloatMode(Decoder& d) {
  return {d.takeRounding().value_or(Rounding::NearestEven), d.take("ftz"), d.take("sat"), d.take("relu")};
}

void readFloats(Warp& warp, Register from, const Type& type, int element, bool flush, Floats& values) {
  const int shift = element * type.elementBits();
  if (from.wide) {
    const Lanes<uint64_t>& bits = warp.lanes<uint64_t>(from);
    for (int lane = 0; lane < kLanes; ++lane)
      values[lane] = type.format->decode(static_cast<uint32_t>(bits[lane] >> shift));
  } else if (type.format == &kF32) {
    values = std::bit_cast<Floats>(warp[from]);
  } else if (type.format == &kBf16) {
    const Lanes<uint32_t>& bits = warp[from];
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = std::bit_cast<float>(bits[lane] >> shift << 16);
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t code = warp[from][lane] >> shift;
      values[lane] = type.format != nullptr ? type.format->decode(code) : decodeUe8m0(code);
    }
  }
  if (!flush) return;
  const float limit = smallestNormal(*type.format);
  for (float& value : values) value = flushed(value, limit);
}

uint32_t encodeFloat(double value, const Type& type, const FloatMode& mode) {
  if (type.format == nullptr) return encodeUe8m0(static_cast<float>(value), mode.rounding, mode.finite);
  if (mode.unit) value = value > 0 ? std::min(value, 1.0) : 0;
  if (mode.relu && value <= 0) value = 0;
  const FloatFormat& format = *type.format;
  uint32_t code = format.encode(value, mode.rounding, mode.finite);
  // A result is flushed if it would be below the smallest normal number with one more binade to round in.
  if (mode.flush && (format.encode(2 * value, mode.rounding) & ~format.signBit()) >> format.mantissaBits < 2)
    code &= format.signBit();
  return type.format == &kTf32 ? code << (32 - kTf32.bits()) : code;
}

void encodeFloats(const Floats& values, const Type& type, const FloatMode& mode, Lanes<uint32_t>& codes) {
  const bool plain = mode.rounding == Rounding::NearestEven && !mode.unit && !mode.relu && !mode.finite;
  if (plain && type.format == &kF32) {
    const float limit = mode.flush ? smallestNormal(kF32) : 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto bits = std::bit_cast<uint32_t>(flushed(values[lane], limit));
      codes[lane] = isNan(bits) ? kCanonicalNan : bits;
    }
  } else if (plain && !mode.flush && type.format == &kBf16) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto bits = std::bit_cast<uint32_t>(values[lane]);
      codes[lane] = (isNan(bits) ? kCanonicalNan : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
  } else {
    for (int lane = 0; lane < kLanes; ++lane) codes[lane] = encodeFloat(values[lane], type, mode);
  }
}

void writeElements(Warp& warp, Register to, const Type& type, const std::array<Lanes<uint32_t>, 2>& codes, Mask mask) {
  if (!to.wide && type.elements == 1) return warp.write(to, codes[0], mask);
  const auto pack = [&]<class T>(Lanes<T> packed) {
    for (int element = 0; element < type.elements; ++element) {
      for (int lane = 0; lane < kLanes; ++lane) packed[lane] |= T{codes[element][lane]} << element * type.elementBits();
    }
    warp.write(to, packed, mask);
  };
  if (to.wide) return pack(Lanes<uint64_t>{});
  pack(Lanes<uint32_t>{});
}

}  // namespace warpsmith::sim
