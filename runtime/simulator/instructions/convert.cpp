// cvt, between integers and floats of every width.
#include <algorithm>
#include <cmath>

#include "runtime/simulator/instructions/float_lanes.h"

namespace warpsmith::sim {
namespace {

using Fit = Decoder::Fit;

bool isDouble(const Type& type) { return type.name == "f64"; }

void checkType(Decoder& d, const Type& type) {
  const bool integer = type.kind == Type::Kind::Signed || type.kind == Type::Kind::Unsigned;
  const bool narrow = type.isFloat() && type.elementBits() <= 8;
  if (integer ? type.elements != 1 : !type.isFloat() || type.name == "f32x2" || (narrow && type.elements != 2)) {
    refusePtx("cannot convert .", type.name);
  }
  if (type.format == &kE4m3 || type.format == &kE5m2) {
    d.requireSm(89);
  } else if (narrow) {
    d.requireSpecificSm(100, 121);
  }
}

__int128_t valueOf(uint64_t bits, const Type& type) {
  const uint64_t extended = extend(bits, type);
  return type.isSigned() ? __int128_t{static_cast<int64_t>(extended)} : __int128_t{extended};
}

uint64_t clampTo(__int128_t value, const Type& type) {
  const __int128_t largest = lowBits(type.bits - (type.isSigned() ? 1 : 0));
  return static_cast<uint64_t>(std::clamp(value, type.isSigned() ? -largest - 1 : 0, largest));
}

double doubleOf(uint64_t bits, const Type& type, bool flush) {
  if (isDouble(type)) return std::bit_cast<double>(bits);
  const float value = type.format->decode(static_cast<uint32_t>(bits));
  return flush && type.format == &kF32 && std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0, value) : value;
}

uint64_t bitsOf(double value, const Type& type, const FloatMode& mode) {
  return isDouble(type) ? std::bit_cast<uint64_t>(value) : encodeFloat(value, type, mode);
}

using Integral = double (*)(double);

Integral takeIntegralRounding(Decoder& d) {
  if (d.take("rni")) return [](double a) { return std::nearbyint(a); };
  if (d.take("rzi")) return [](double a) { return std::trunc(a); };
  if (d.take("rmi")) return [](double a) { return std::floor(a); };
  if (d.take("rpi")) return [](double a) { return std::ceil(a); };
  return nullptr;
}

template <class Function>
Operation laneByLane(Decoder& d, const Type& to, const Type& from, Function function) {
  const Register result = d.destination(to.bits, Fit::AtLeast);
  return [=, source = d.source(from, Fit::AtLeast)](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) warp.set(result, lane, function(warp.get(source, lane)));
  };
}

/// Extends from the source's width and then from the result's, with masks, so that it vectorises.
template <class To, class From>
Operation resize(Register result, const Type& to, Register source, const Type& from) {
  const auto sign = [](const Type& type) {
    return type.isSigned() ? static_cast<To>(uint64_t{1} << (type.bits - 1)) : To{0};
  };
  const auto convert = [fromBits = static_cast<To>(lowBits(from.bits)), fromSign = sign(from),
                        toBits = static_cast<To>(lowBits(to.bits)), toSign = sign(to)](From bits) -> To {
    const To value = ((static_cast<To>(bits) & fromBits) ^ fromSign) - fromSign;
    return ((value & toBits) ^ toSign) - toSign;
  };
  return lanewise(convert, result, source);
}

Operation betweenIntegers(Decoder& d, const Type& to, const Type& from) {
  if (d.take("sat"))
    return laneByLane(d, to, from, [&to, &from](uint64_t bits) { return clampTo(valueOf(bits, from), to); });
  const Register result = d.destination(to.bits, Fit::AtLeast);
  const Register source = d.source(from, Fit::AtLeast);
  const auto make = result.wide ? (source.wide ? resize<uint64_t, uint64_t> : resize<uint64_t, uint32_t>)
                                : (source.wide ? resize<uint32_t, uint64_t> : resize<uint32_t, uint32_t>);
  return make(result, to, source, from);
}

Operation toInteger(Decoder& d, const Type& to, const Type& from) {
  const Integral round = takeIntegralRounding(d);
  if (round == nullptr) refusePtx("it needs .rni, .rzi, .rmi or .rpi");
  d.take("sat");
  const uint64_t ofNan = to.bits == 64 || isDouble(from) ? extend(uint64_t{1} << (to.bits - 1), to) : 0;
  return laneByLane(d, to, from, [=, &to, &from, flush = d.take("ftz")](uint64_t bits) {
    const double value = round(doubleOf(bits, from, flush));
    return std::isnan(value) ? ofNan : clampTo(static_cast<__int128_t>(std::clamp(value, -0x1p65, 0x1p65)), to);
  });
}

Operation fromInteger(Decoder& d, const Type& to, const Type& from, const FloatMode& mode) {
  return laneByLane(d, to, from, [mode, &to, &from](uint64_t bits) {
    const __int128_t value = valueOf(bits, from);
    const double high = static_cast<double>(static_cast<int64_t>(value >> 32)) * 0x1p32;
    const auto low = static_cast<double>(static_cast<uint32_t>(value));
    return bitsOf(isDouble(to) ? high + low : addToOdd(high, low), to, mode);
  });
}

Operation betweenFloats(Decoder& d, const Type& to, const Type& from, const FloatMode& mode) {
  const Register result = d.destination(to.bits, Fit::AtLeast);
  // Of two sources, the first goes to the upper half.
  const Register high = d.source(from, Fit::AtLeast);
  const Register low = from.elements < to.elements ? d.source(from) : high;
  FloatMode resultMode = mode;
  resultMode.flush &= to.format == &kF32;
  return [=, &to, &from, flush = mode.flush && from.format == &kF32](Warp& warp, Mask mask) {
    std::array<Lanes<uint32_t>, 2> codes;
    for (int element = 0; element < to.elements; ++element) {
      Floats values;
      readFloats(warp, element == 0 ? low : high, from, element % from.elements, flush, values);
      encodeFloats(values, to, resultMode, codes[element]);
    }
    writeElements(warp, result, to, codes, mask);
  };
}

Operation decodeConvert(Decoder& d) {
  const Type& to = d.takeType();
  const Type& from = d.takeType();
  checkType(d, to);
  checkType(d, from);
  if (!to.isFloat() && !from.isFloat()) return betweenIntegers(d, to, from);
  const bool packed = to.elements == 2 || from.elements == 2;
  if (packed && (to.elements == 1 || (from.elements == 1 && from.name != "f32"))) {
    refusePtx("cannot convert .", from.name, " to .", to.name);
  }
  if (!to.isFloat()) return toInteger(d, to, from);

  FloatMode mode = takeFloatMode(d);
  if (d.take("rna")) mode.rounding = Rounding::NearestAway;
  mode.finite = d.take("satfinite");
  if (to.format != nullptr && to.elementBits() <= 8 && !mode.finite) refusePtx("it needs .satfinite");
  if (isDouble(to) && (mode.unit || mode.relu || mode.rounding != Rounding::NearestEven)) {
    refusePtx("the simulator has only .rn for .f64");
  }
  if (!from.isFloat()) return fromInteger(d, to, from, mode);
  const Integral round = packed ? nullptr : takeIntegralRounding(d);
  if (from.name == "bf16" && to.name == "f32" && !mode.flush && !mode.unit) {
    // A shift, so a NaN keeps its bits.
    const Register result = d.destination(32);
    return lanewise([](uint32_t bits) { return bits << 16; }, result, d.source(from, Fit::AtLeast));
  }
  if (round == nullptr && !isDouble(to) && !isDouble(from)) return betweenFloats(d, to, from, mode);
  return laneByLane(d, to, from, [=, &to, &from](uint64_t bits) {
    const double value = doubleOf(bits, from, mode.flush);
    return bitsOf(round != nullptr ? round(value) : value, to, mode);
  });
}

}  // namespace

void addConversions(InstructionSet& set) { set.any["cvt"] = decodeConvert; }

}  // namespace warpsmith::sim
