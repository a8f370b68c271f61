// Floating-point arithmetic. Approximate instructions give the correctly rounded result, or very nearly.
#include <algorithm>
#include <cmath>

#include "runtime/simulator/instructions/float_lanes.h"

namespace warpsmith::sim {
namespace {

using Operands = std::array<Floats, 3>;
/// Leaves its results in the first operand.
using FloatLoop = std::function<void(Operands&)>;
/// The result with the last bit set if inexact, or any double that rounds as the exact result does.
using Exact = double (*)(double a, double b, double c);

const Type& takeFloatType(Decoder& d) {
  const Type& type = d.takeType({"f32", "f32x2", "f16", "f16x2", "bf16", "bf16x2", "f64"});
  if (type.name == "f32x2") d.requireSm(100);
  return type;
}

bool isDouble(const Type& type) { return type.format == nullptr; }

/// `compute` makes the codes of one packed element from its operands.
template <class Compute>
Operation bindElements(Decoder& d, const Type& type, size_t count, bool flush, const Compute& compute) {
  const Register to = d.destination(type.bits);
  std::array<Register, 3> from;
  std::array<const Type*, 3> types = {&type, &type, &type};
  // Under `.f32.f16` and `.f32.bf16`, all operands but the last have 16 bits.
  if (type.name == "f32" && d.peekType() != nullptr && (d.name() == "add" || d.name() == "sub" || d.name() == "fma")) {
    d.requireSm(100);
    std::fill_n(types.begin(), count - 1, &d.takeType({"f16", "bf16"}));
  }
  for (size_t i = 0; i < count; ++i) from[i] = d.source(*types[i]);
  return [=, &type](Warp& warp, Mask mask) {
    std::array<Lanes<uint32_t>, 2> codes;
    for (int element = 0; element < type.elements; ++element) {
      Operands operands;
      for (size_t i = 0; i < count; ++i) readFloats(warp, from[i], *types[i], element, flush, operands[i]);
      compute(operands, codes[element]);
    }
    writeElements(warp, to, type, codes, mask);
  };
}

/// Computes in host floats and then rounds to the type.
Operation inFloats(Decoder& d, const Type& type, const FloatMode& mode, size_t count, FloatLoop loop) {
  return bindElements(d, type, count, mode.flush,
                      [&type, mode, loop = std::move(loop)](Operands& operands, Lanes<uint32_t>& codes) {
                        loop(operands);
                        encodeFloats(operands[0], type, mode, codes);
                      });
}

template <class Function>
FloatLoop unaryLoop(Function function) {
  return [=](Operands& x) {
    for (float& value : x[0]) value = function(value);
  };
}

template <class Function>
FloatLoop binaryLoop(Function function) {
  return [=](Operands& x) {
    for (int lane = 0; lane < kLanes; ++lane) x[0][lane] = function(x[0][lane], x[1][lane]);
  };
}

/// The slow way, for directed rounding, for flushing, and for sums that a float would round twice.
Operation exactly(Decoder& d, const Type& type, const FloatMode& mode, size_t count, Exact exact) {
  return bindElements(d, type, count, mode.flush, [=, &type](Operands& x, Lanes<uint32_t>& codes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      codes[lane] = encodeFloat(exact(x[0][lane], count > 1 ? x[1][lane] : 0, count > 2 ? x[2][lane] : 0), type, mode);
    }
  });
}

/// An exact zero sum is negative when rounding down.
template <bool kDown>
double sum(double a, double b) {
  return kDown ? -addToOdd(-a, -b) : addToOdd(a, b);
}

void requirePlain(const FloatMode& mode) {
  if (mode.rounding != Rounding::NearestEven || mode.unit || mode.relu)
    refusePtx("the simulator has only .rn for .f64");
}

/// add, sub, mul and div. A float has enough bits that rounding again to 16 is harmless.
template <class Function>
Operation decodeBasic(Decoder& d, Function function, Exact exact, Exact exactDown) {
  const FloatMode mode = takeFloatMode(d);
  const Type& type = takeFloatType(d);
  if (type.format == &kBf16) d.requireSm(90);
  if (isDouble(type)) {
    requirePlain(mode);
    return uniform<2>(d, type, [=](double a, double b) { return function(a, b); });
  }
  if (mode.rounding == Rounding::NearestEven && !mode.flush) return inFloats(d, type, mode, 2, binaryLoop(function));
  return exactly(d, type, mode, 2, mode.rounding == Rounding::Down ? exactDown : exact);
}

Operation decodeAdd(Decoder& d) {
  return decodeBasic(
      d, std::plus(), [](double a, double b, double) { return sum<false>(a, b); },
      [](double a, double b, double) { return sum<true>(a, b); });
}

Operation decodeSubtract(Decoder& d) {
  return decodeBasic(
      d, std::minus(), [](double a, double b, double) { return sum<false>(a, -b); },
      [](double a, double b, double) { return sum<true>(a, -b); });
}

Operation decodeMultiply(Decoder& d) {
  const Exact product = [](double a, double b, double) { return a * b; };
  return decodeBasic(d, std::multiplies(), product, product);
}

Operation decodeDivide(Decoder& d) {
  if (d.take("approx")) {
    // It multiplies by a reciprocal that is flushed, so a divisor above 2^126 gives zero.
    const auto divide = [](float a, float b) { return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b; };
    return inFloats(d, d.takeType({"f32"}), takeFloatMode(d), 2, binaryLoop(divide));
  }
  d.take("full");
  const Exact quotient = [](double a, double b, double) { return a / b; };
  return decodeBasic(d, std::divides(), quotient, quotient);
}

WARPSMITH_SIM_VECTORISED void fusedMultiplyAdd(Operands& x) {
  for (int lane = 0; lane < kLanes; ++lane) x[0][lane] = std::fma(x[0][lane], x[1][lane], x[2][lane]);
}

Operation decodeFused(Decoder& d) {
  const FloatMode mode = takeFloatMode(d);
  const Type& type = takeFloatType(d);
  if (isDouble(type)) {
    requirePlain(mode);
    return uniform<3>(d, type, [](double a, double b, double c) { return std::fma(a, b, c); });
  }
  if (mode.rounding == Rounding::Down) {
    return exactly(d, type, mode, 3, [](double a, double b, double c) { return sum<true>(a * b, c); });
  }
  if (mode.rounding != Rounding::NearestEven || mode.flush || type.format != &kF32) {
    return exactly(d, type, mode, 3, [](double a, double b, double c) { return sum<false>(a * b, c); });
  }
  return inFloats(d, type, mode, 3, [](Operands& x) { fusedMultiplyAdd(x); });
}

Operation decodeRoot(Decoder& d) {
  d.take("approx");
  const FloatMode mode = takeFloatMode(d);
  const Type& type = d.takeType({"f32", "f64"});
  Exact exact = [](double a, double, double) { return 1 / a; };
  if (d.name() == "sqrt") exact = [](double a, double, double) { return std::sqrt(a); };
  if (d.name() == "rsqrt") exact = [](double a, double, double) { return 1 / std::sqrt(a); };
  if (isDouble(type)) {
    requirePlain(mode);
    return uniform<1>(d, type, [=](double a) { return exact(a, 0, 0); });
  }
  if (mode.rounding != Rounding::NearestEven) return exactly(d, type, mode, 1, exact);
  return inFloats(d, type, mode, 1, unaryLoop([=](float a) { return static_cast<float>(exact(a, 0, 0)); }));
}

Operation decodeTranscendental(Decoder& d) {
  d.takeOne({"approx"});
  const bool halves = d.name() == "ex2" || d.name() == "tanh";
  const Type& type = halves ? d.takeType({"f32", "f16", "f16x2", "bf16", "bf16x2"}) : d.takeType({"f32"});
  if (type.format == &kBf16) d.requireSm(90);
  float (*function)(float) = [](float a) { return std::exp2(a); };
  if (d.name() == "lg2") function = [](float a) { return std::log2(a); };
  if (d.name() == "tanh") function = [](float a) { return std::tanh(a); };
  if (d.name() == "sin") function = [](float a) { return std::sin(a); };
  if (d.name() == "cos") function = [](float a) { return std::cos(a); };
  return inFloats(d, type, {.flush = d.take("ftz")}, 1, unaryLoop(function));
}

/// -0 is less than +0, and a NaN loses to a number unless `keepNan`.
template <class T>
T extreme(T a, T b, bool min, bool keepNan) {
  const T equal = fromStorage<T>(min ? toStorage(a) | toStorage(b) : toStorage(a) & toStorage(b));
  const T ordered = a == b ? equal : (a < b) == min ? a : b;
  return std::isnan(a) ? (keepNan ? a : b) : std::isnan(b) ? (keepNan ? b : a) : ordered;
}

Operation decodeMinOrMax(Decoder& d) {
  const bool min = d.name() == "min";
  const Type& type = takeFloatType(d);
  if (isDouble(type)) return uniform<2>(d, type, [=](double a, double b) { return extreme(a, b, min, false); });
  const bool keepNan = d.take("NaN");
  const FloatMode mode{.flush = d.take("ftz")};
  if (d.take("xorsign")) {
    d.takeOne({"abs"});
    d.requireSm(86);
    return inFloats(d, type, mode, 2, binaryLoop([=](float a, float b) {
                      const float magnitude = extreme(std::fabs(a), std::fabs(b), min, keepNan);
                      return std::signbit(a) != std::signbit(b) ? -magnitude : magnitude;
                    }));
  }
  const bool three = d.operandCount() == 4;
  if (three) d.requireSm(100);
  return inFloats(d, type, mode, three ? 3 : 2, [=, absolute = three && d.take("abs")](Operands& x) {
    for (size_t i = 0; absolute && i < 3; ++i) {
      for (float& value : x[i]) value = std::fabs(value);
    }
    for (size_t i = 1; i < (three ? 3 : 2); ++i) {
      for (int lane = 0; lane < kLanes; ++lane) x[0][lane] = extreme(x[0][lane], x[i][lane], min, keepNan);
    }
  });
}

Operation decodeSign(Decoder& d) {
  const bool negate = d.name() == "neg";
  const Type& type = takeFloatType(d);
  if (isDouble(type)) return uniform<1>(d, type, [=](double a) { return negate ? -a : std::fabs(a); });
  return inFloats(d, type, {.flush = d.take("ftz")}, 1, unaryLoop([=](float a) { return negate ? -a : std::fabs(a); }));
}

Operation decodeCopySign(Decoder& d) {
  const Type& type = d.takeType({"f32", "f64"});
  if (isDouble(type)) return uniform<2>(d, type, [](double sign, double a) { return std::copysign(a, sign); });
  return uniform<2>(d, type, [](float sign, float a) { return std::copysign(a, sign); });
}

}  // namespace

void addFloatArithmetic(InstructionSet& set) {
  set.floating.insert({{"add", decodeAdd},
                       {"sub", decodeSubtract},
                       {"mul", decodeMultiply},
                       {"div", decodeDivide},
                       {"fma", decodeFused},
                       {"mad", decodeFused},
                       {"min", decodeMinOrMax},
                       {"max", decodeMinOrMax},
                       {"neg", decodeSign},
                       {"abs", decodeSign},
                       {"copysign", decodeCopySign}});
  for (const std::string_view name : {"rcp", "sqrt", "rsqrt"}) set.floating[name] = decodeRoot;
  for (const std::string_view name : {"ex2", "lg2", "tanh", "sin", "cos"}) set.floating[name] = decodeTranscendental;
}

}  // namespace warpsmith::sim
