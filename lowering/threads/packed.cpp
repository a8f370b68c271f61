// Elementwise ops on several elements at once, in the halves or the bytes of a word. Dequantising is made of these.
#include <cmath>

#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

constexpr int64_t kEachHalf = 0x10001;

/// A word with this number in both halves.
Value twice(PtxBuilder& b, double number, Type half) {
  const APInt bits = b.getFloatAttr(half, number).getValue().bitcastToAPInt();
  return b.i32(static_cast<int32_t>(bits.getZExtValue() * kEachHalf));
}

/// sm_80 has no other arithmetic on bf16, and this rounds once, as each of the others would.
Value fmaOfPairs(PtxBuilder& b, Type half, Value x, Value y, Value z) {
  return b.compute("fma.rn." + fuse::codeName(half) + "x2", b.getI32Type(), {x, y, z});
}

/// Each two nibbles, in the low bits of a word's halves.
Registers spreadNibbles(PtxBuilder& b, ValueRange nibbles) {
  return llvm::map_to_vector(b.pack(nibbles, 8, 4), [&](Value byte) {
    return b.bitAnd(b.mul(b.zeroExtend(byte, b.getI32Type()), 0x1001), 0xF * kEachHalf);
  });
}

/// Under the exponent whose last place is 1, a nibble is its own mantissa.
Registers nibblesToHalves(PtxBuilder& b, ValueRange nibbles, Type half) {
  const double offset = half.isF16() ? 1024 : 128;
  return llvm::map_to_vector(spreadNibbles(b, nibbles), [&](Value pair) {
    return fmaOfPairs(b, half, b.bitOr(pair, twice(b, offset, half)), twice(b, 1, half), twice(b, -offset, half));
  });
}

/// One multiplication moves both the sign and the magnitude into their fields. That leaves the bias to put right.
Registers e2m1ToHalves(PtxBuilder& b, ValueRange codes, Type half) {
  const int64_t shift = half.isF16() ? 9 : 6;
  const auto fields = static_cast<int32_t>((0x8000 | 7 << shift) * kEachHalf);
  const Value bias = twice(b, std::exp2(half.isF16() ? 14 : 126), half);
  return llvm::map_to_vector(spreadNibbles(b, codes), [&](Value pair) {
    // In f16 the two copies of a code would overlap.
    const Value placed = half.isF16() ? b.bitOr(b.shiftLeft(b.bitAnd(pair, 7 * kEachHalf), shift),
                                                b.shiftLeft(b.bitAnd(pair, 8 * kEachHalf), 12))
                                      : b.bitAnd(b.mul(pair, 1 << 12 | 1 << shift), fields);
    return fmaOfPairs(b, half, placed, bias, twice(b, -0.0, half));
  });
}

/// prmt looks up four magnitudes in a table of eight bytes, and then copies each sign over a byte.
Registers e2m1ToE4m3(PtxBuilder& b, ValueRange codes) {
  return llvm::map_to_vector(b.pack(codes, 16, 4), [&](Value four) {
    const Value word = b.zeroExtend(four, b.getI32Type());
    const Value magnitudes =
        b.compute("prmt.b32", b.getI32Type(), {b.i32(0x3C383000), b.i32(0x4C484440), b.bitAnd(word, 0x7777)});
    const Value signs = b.compute("prmt.b32", b.getI32Type(), {b.shiftLeft(word, 4), word, b.i32(0x5140)});
    return b.bitOr(magnitudes, b.bitAnd(signs, static_cast<int32_t>(0x80808080)));
  });
}

Registers pairArithmetic(ThreadEmitter& e, Operation* op, Type half) {
  Registers words = e.pack(e.registersOf(op->getOperand(0)), 32);
  for (auto [x, y] : llvm::zip(words, e.pack(e.registersOf(op->getOperand(1)), 32)))
    x = isa<arith::MulFOp>(op) ? fmaOfPairs(e, half, x, y, twice(e, -0.0, half))
                               : fmaOfPairs(e, half, y, twice(e, isa<arith::SubFOp>(op) ? -1 : 1, half), x);
  return words;
}

}  // namespace

bool emitPacked(ThreadEmitter& e, Operation* op) {
  const Type from = getElementTypeOrSelf(op->getOperand(0));
  const Type to = getElementTypeOrSelf(op->getResult(0));
  const Registers source = e.registersOf(op->getOperand(0));
  const bool makesPairs = isa<BFloat16Type, Float16Type>(to) && source.size() % 2 == 0;
  const bool isE2m1 = isa<fuse::ConvertOp>(op) && isa<Float4E2M1FNType>(from);
  Registers words;
  if (makesPairs && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    words = pairArithmetic(e, op, to);
  else if (makesPairs && isa<arith::UIToFPOp>(op) && from.isInteger(4))
    words = nibblesToHalves(e, source, to);
  else if (makesPairs && isE2m1)
    words = e2m1ToHalves(e, source, to);
  else if (isE2m1 && isa<Float8E4M3FNType>(to) && source.size() % 4 == 0)
    words = e2m1ToE4m3(e, source);
  else
    return false;
  e.bind(op->getResult(0), e.unpack(words, e.registerType(to), source.size()));
  return true;
}

}  // namespace warpsmith
