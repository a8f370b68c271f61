// Conversions between floating-point types. All go through f32; a target that lacks an instruction gets arithmetic.
#include <cmath>

#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

constexpr int64_t kF32Mantissa = 23;
constexpr int64_t kF32Bias = 127;
constexpr int64_t kF32Magnitude = 0x7FFFFFFF;
constexpr int64_t kF32Infinity = 0x7F800000;
constexpr int64_t kFp8NaN = 0x7F;
constexpr int64_t kUe8m0NaN = 0xFF;

/// A signed 8-, 6- or 4-bit float.
struct Format {
  explicit Format(Type type)
      : bits(fuse::elementBits(type)),
        mantissa(APFloat::semanticsPrecision(cast<FloatType>(type).getFloatSemantics()) - 1),
        bias(1 - APFloat::semanticsMinExponent(cast<FloatType>(type).getFloatSemantics())),
        largest(fuse::largestValue(type)),
        pairName(fuse::codeName(type) + "x2") {}

  [[nodiscard]] bool isNative(const Target& target) const {
    return bits == 8 ? target.hasFp8Conversions() : target.hasFp4AndFp6Conversions();
  }

  int64_t bits, mantissa, bias;
  double largest;
  std::string pairName;
};

Value bitsOf(PtxBuilder& b, Value x) { return b.bitcast(x, b.getI32Type()); }
Value floatOf(PtxBuilder& b, Value bits) { return b.bitcast(bits, b.getF32Type()); }

Value widenInSoftware(PtxBuilder& b, Value byte, const Format& format) {
  const Value code = b.zeroExtend(byte, b.getI32Type());
  const Value magnitude = b.bitAnd(code, llvm::maxUIntN(format.bits - 1));
  // Placed in an f32's fields the value is right but for the bias, subnormals included.
  Value x = b.mul(floatOf(b, b.shiftLeft(magnitude, kF32Mantissa - format.mantissa)),
                  std::exp2(static_cast<double>(kF32Bias - format.bias)));
  if (format.bits == 8) x = b.select(b.equal(magnitude, kFp8NaN), std::nan(""), x);
  return floatOf(b, b.bitOr(bitsOf(b, x), b.shiftLeft(b.shiftRightUnsigned(code, format.bits - 1), 31)));
}

Value narrowInSoftware(PtxBuilder& b, Value x, const Format& format) {
  const Value magnitude = b.min(b.abs(x), format.largest);
  // Adding a power of two whose last place is the format's spacing rounds to nearest even, and leaves the count of
  // spacings in the low bits.
  const int64_t lowestExponent = kF32Bias + 1 - format.bias;
  const Value exponent = b.max(b.shiftRightUnsigned(bitsOf(b, magnitude), kF32Mantissa), lowestExponent);
  const Value rounder = b.shiftLeft(b.add(exponent, kF32Mantissa - format.mantissa), kF32Mantissa);
  const Value spacings = b.sub(bitsOf(b, b.add(magnitude, floatOf(b, rounder))), rounder);
  const Value code = b.add(b.shiftLeft(b.sub(exponent, lowestExponent), format.mantissa), spacings);
  const Value sign = b.shiftLeft(b.shiftRightUnsigned(bitsOf(b, x), 31), format.bits - 1);
  return b.convert(b.select(b.equal(x, x), b.bitOr(code, sign), llvm::maxUIntN(format.bits - 1)), b.getI8Type());
}

Value widenScale(PtxBuilder& b, Value byte) {
  const Value exponent = b.zeroExtend(byte, b.getI32Type());
  // The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 a NaN.
  const Value isEnd = b.lessUnsigned(kUe8m0NaN - 2, b.sub(exponent, 1));
  return floatOf(b, b.bitOr(b.shiftLeft(exponent, kF32Mantissa), b.select(isEnd, 1 << (kF32Mantissa - 1), 0)));
}

Value narrowScale(PtxBuilder& b, Value x) {
  const Value magnitude = b.minUnsigned(b.bitAnd(bitsOf(b, x), kF32Magnitude), kF32Infinity);
  const Value roundedUp = b.shiftRightUnsigned(b.add(magnitude, llvm::maxUIntN(kF32Mantissa)), kF32Mantissa);
  return b.convert(b.select(b.lessEqual(magnitude, 1 << (kF32Mantissa - 1)), 0, roundedUp), b.getI8Type());
}

Value widenHalf(PtxBuilder& b, Value x) {
  if (x.getType().isF16()) return arith::ExtFOp::create(b, b.getF32Type(), x);
  return floatOf(b, b.shiftLeft(b.zeroExtend(b.bitcast(x, b.getI16Type()), b.getI32Type()), 16));
}

Registers widenPair(PtxBuilder& b, const Target& target, ValueRange pair, Type from) {
  auto each = [&](auto widen) { return llvm::map_to_vector(pair, widen); };
  if (!fuse::isNarrowFloat(from)) return each([&](Value x) { return widenHalf(b, x); });
  if (isa<Float8E8M0FNUType>(from)) return each([&](Value x) { return widenScale(b, x); });
  const Format format(from);
  Value halves;
  if (format.bits == 8 && format.isNative(target))
    halves = b.compute("cvt.rn.f16x2." + format.pairName, b.getI32Type(), b.pack(pair, 16));
  else if (isa<Float8E5M2Type>(from))  // The high byte of an f16.
    halves = b.pack({b.as(0, b.getI8Type()), pair[0], b.as(0, b.getI8Type()), pair[1]}, 32).front();
  else
    return each([&](Value x) { return widenInSoftware(b, x, format); });
  return llvm::map_to_vector(b.unpack(halves, b.getF16Type(), 2), [&](Value x) { return widenHalf(b, x); });
}

Registers narrowPair(PtxBuilder& b, const Target& target, ValueRange pair, Type to) {
  const SmallVector<Value, 2> highFirst = {pair[1], pair[0]};
  if (!fuse::isNarrowFloat(to))
    return b.unpack(b.compute(to.isF16() ? "cvt.rn.f16x2.f32" : "cvt.rn.bf16x2.f32", b.getI32Type(), highFirst), to, 2);
  if (isa<Float8E8M0FNUType>(to)) return {narrowScale(b, pair[0]), narrowScale(b, pair[1])};
  const Format format(to);
  if (!format.isNative(target)) return {narrowInSoftware(b, pair[0], format), narrowInSoftware(b, pair[1], format)};
  const std::string opcode = "cvt.rn.satfinite." + format.pairName + ".f32";
  if (format.bits > 4) return b.unpack(b.compute(opcode, b.getI16Type(), highFirst), b.getI8Type(), 2);
  const Registers nibbles = b.ptx("{ .reg .b8 byte; " + opcode + " byte, $1, $2; cvt.u16.u8 $0, byte; }",
                                  b.getI16Type(), highFirst, Effects::None);
  return b.unpack(nibbles, b.getI8Type(), 2, format.bits);
}

LogicalResult emitConvert(ThreadEmitter& emitter, fuse::ConvertOp op) {
  emitter.bind(op, convertFloats(emitter, emitter.target(), emitter.registersOf(op.getSource()),
                                 getElementTypeOrSelf(op.getSource()), getElementTypeOrSelf(op.getType())));
  return success();
}

}  // namespace

Registers convertFloats(PtxBuilder& builder, const Target& target, ArrayRef<Value> values, Type from, Type to) {
  if (from == to) return Registers(values);
  Registers results;
  for (size_t i = 0; i < values.size(); i += 2) {
    Registers pair = {values[i], values[std::min(i + 1, values.size() - 1)]};
    if (!from.isF32()) pair = widenPair(builder, target, pair, from);
    if (!to.isF32()) pair = narrowPair(builder, target, pair, to);
    results.append(pair);
  }
  results.truncate(values.size());
  return results;
}

void addConversionRules(ThreadEmitter& emitter) { emitter.addRule(emitConvert); }

}  // namespace warpsmith
