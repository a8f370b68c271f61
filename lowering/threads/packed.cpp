// Elementwise ops on several elements at once, in the halves or the bytes of a word. Dequantising is made of these.
#include <cmath>

#include "dialects/tile/pipeline_ops.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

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

int64_t mantissaBits(Type half) { return APFloat::semanticsPrecision(cast<FloatType>(half).getFloatSemantics()) - 1; }

Value inEachHalf(PtxBuilder& b, int64_t bits) { return b.i32(static_cast<int32_t>(bits * kEachHalf)); }

Value shifted(PtxBuilder& b, Value word, int64_t left) {
  return left >= 0 ? b.shiftLeft(word, left) : b.shiftRightUnsigned(word, -left);
}

/// LLVM would take a mask and its use apart, and ptxas joins them again only with one constant.
Value lookUpBits(PtxBuilder& b, StringRef table, Value x, Value y, Value z) {
  return b.ptx("lop3.b32 $0, $1, $2, $3, " + table + ";", b.getI32Type(), {x, y, z}, Effects::None).front();
}
Value maskAndSet(PtxBuilder& b, Value word, Value mask, Value bits) { return lookUpBits(b, "0xEA", word, mask, bits); }
Value selectBits(PtxBuilder& b, Value mask, Value yes, Value no) { return lookUpBits(b, "0xCA", mask, yes, no); }

/// The words that a tile of nibbles was cut from, if its pairs lie across their halves.
std::optional<Registers> wordsAcrossHalves(ThreadEmitter& e, Value nibbles) {
  auto unpack = nibbles.getDefiningOp<tile::UnpackOp>();
  return unpack && unpack.getAcrossHalves() ? std::optional(e.registersOf(unpack.getWords())) : std::nullopt;
}

Registers dealtBytes(ThreadEmitter& e, tile::DealOp op) {
  const Value selector = e.bitOr(e.remUnsigned(e.lane(), 4), 0x4440);
  return llvm::map_to_vector(e.registersOf(op.getWords()), [&](Value word) {
    return e.compute("prmt.b32", e.getI32Type(), {word, e.i32(0), selector});
  });
}

/// Each two nibbles as an i32. LLVM cannot tell that prmt has cleared the upper bits, and would do so again.
Registers bytesOf(ThreadEmitter& e, Value nibbles) {
  if (auto deal = nibbles.getDefiningOp<tile::DealOp>()) return dealtBytes(e, deal);
  return llvm::map_to_vector(e.pack(e.registersOf(nibbles), 8, 4),
                             [&](Value byte) { return e.zeroExtend(byte, e.getI32Type()); });
}

/// Each two nibbles at this bit of a word's halves, which have `others` set besides.
Registers spreadNibbles(ThreadEmitter& e, Value nibbles, int64_t position, Value others) {
  Registers pairs;
  if (const std::optional<Registers> words = wordsAcrossHalves(e, nibbles))
    for (const Value word : *words)
      for (const int64_t from : {0, 4, 8, 12}) pairs.push_back(shifted(e, word, position - from));
  else
    for (const Value byte : bytesOf(e, nibbles)) pairs.push_back(e.mul(byte, 0x1001 << position));
  for (Value& pair : pairs) pair = maskAndSet(e, pair, inEachHalf(e, 0xF << position), others);
  return pairs;
}

/// Under the exponent whose last place is 1, a nibble is its own mantissa.
Registers nibblesToHalves(ThreadEmitter& e, Value nibbles, Type half) {
  const double offset = std::exp2(mantissaBits(half));
  return llvm::map_to_vector(spreadNibbles(e, nibbles, 0, twice(e, offset, half)), [&](Value pair) {
    return fmaOfPairs(e, half, pair, twice(e, 1, half), twice(e, -offset, half));
  });
}

/// An e2m1's sign goes to the top of a half, and its magnitude to both sides of the exponent field's end.
Registers embedE2m1(ThreadEmitter& e, Value codes, Type half) {
  const int64_t magnitude = mantissaBits(half) - 1;
  const Value fields = inEachHalf(e, 0x8000 | 7 << magnitude);
  const std::optional<Registers> words = wordsAcrossHalves(e, codes);
  if (half.isF16())
    return llvm::map_to_vector(spreadNibbles(e, codes, magnitude, e.i32(0)), [&](Value pair) {
      // The sign is the bit above the magnitude, and carries up to the top.
      return e.bitAnd(e.add(pair, inEachHalf(e, 0x7000)), fields);
    });
  // One multiplication makes a copy of a lone nibble for each field.
  if (!words)
    return llvm::map_to_vector(spreadNibbles(e, codes, 0, e.i32(0)),
                               [&](Value pair) { return e.bitAnd(e.mul(pair, 1 << 12 | 1 << magnitude), fields); });
  // Two neighbours are spread at once, since bf16 has room for the fields of one between those of the other.
  Registers pairs;
  for (const Value word : *words)
    for (const int64_t upper : {4, 12}) {
      const Value two =
          selectBits(e, inEachHalf(e, 0x8800), shifted(e, word, 12 - upper), shifted(e, word, magnitude - upper));
      pairs.append({e.bitAnd(e.shiftLeft(two, 4), fields), e.bitAnd(two, fields)});
    }
  return pairs;
}

Registers e2m1ToHalves(ThreadEmitter& e, Value codes, Type half) {
  const Value bias = twice(e, std::exp2(tile::EmbedOp::deficit(getElementTypeOrSelf(codes), half)), half);
  return llvm::map_to_vector(embedE2m1(e, codes, half),
                             [&](Value pair) { return fmaOfPairs(e, half, pair, bias, twice(e, -0.0, half)); });
}

/// As a dot product, since shifts would share the pipe that prmt is short of.
Value upperHalf(PtxBuilder& b, Value word) {
  return b.compute("dp2a.lo.u32.u32", b.getI32Type(), {word, b.i32(0x100), b.i32(0)});
}

/// prmt looks up four magnitudes among eight negative numbers. A selector with its top bit set gives a byte's sign and
/// not the byte, so a second prmt tells the positive codes, which then lose their sign. The codes are this half of
/// `word`, and `table` is as in tile.rebias.
Value e2m1ToE4m3(ThreadEmitter& e, Value word, int64_t half, Value table) {
  // 0.5, 1 and 1.5 are 16, 12 and 12 codes below 2, 3 and 4.
  const Value smaller = e.compute("mad.lo.u32", e.getI32Type(), {table, e.i32(0x100), e.i32(0x80 - 0x0C0C1000)});
  const auto own = [&](Value both) { return half == 0 ? both : upperHalf(e, both); };
  const Value magnitudes = lookUpBits(e, "0xC0", word, inEachHalf(e, 0x7777), e.i32(0));
  const Value negative = e.compute("prmt.b32", e.getI32Type(), {smaller, table, own(magnitudes)});
  // ptxas would set up a constant anew for every prmt.
  const Value constant = inEachHalf(e, 0x0101);
  const Value ones = e.compute("prmt.b32", e.getI32Type(), {constant, constant, e.remUnsigned(e.lane(), 4)});
  const Value isPositive = e.compute("prmt.b32", e.getI32Type(), {ones, ones, own(word)});
  return e.compute("mad.lo.u32", e.getI32Type(), {isPositive, e.i32(-0x80), negative});
}

/// `tableOf` is given the number of a register.
Registers e2m1ToE4m3(ThreadEmitter& e, Value codes, function_ref<Value(size_t)> tableOf) {
  auto unpack = codes.getDefiningOp<tile::UnpackOp>();
  const bool hasWords = unpack && !unpack.getAcrossHalves() && getElementTypeOrSelf(unpack.getWords()).isInteger(32);
  Registers fours;
  for (const Value word : hasWords ? e.registersOf(unpack.getWords()) : e.pack(e.registersOf(codes), 16, 4))
    for (const int64_t half : llvm::seq<int64_t>(hasWords ? 2 : 1))
      fours.push_back(e2m1ToE4m3(e, e.zeroExtend(word, e.getI32Type()), half, tableOf(4 * fours.size())));
  return fours;
}

Value plainTable(PtxBuilder& b) {
  return b.add(b.i32(tile::RebiasOp::kTable), tile::RebiasOp::kPlainField * tile::RebiasOp::kTableStep);
}

/// A byte is a bf16's exponent field. Byte 0 needs the top bit of the mantissa, and byte 255 makes NaN of infinity.
Registers ue8m0ToBf16(PtxBuilder& b, ValueRange bytes) {
  const Type half = b.getBF16Type();
  Registers pairs;
  for (const auto [index, word] : llvm::enumerate(b.pack(bytes, 32)))
    for (size_t pair = 0; pair < 2 && 4 * index + 2 * pair < bytes.size(); ++pair) {
      const Value spread = b.compute("prmt.b32", b.getI32Type(), {word, b.i32(0), b.i32(pair == 0 ? 0x4140 : 0x4342)});
      const Value power = b.compute("max.bf16x2", b.getI32Type(), {b.shiftLeft(spread, 7), inEachHalf(b, 0x40)});
      pairs.push_back(fmaOfPairs(b, half, power, b.i32(0), power));
    }
  return pairs;
}

/// ptxas takes a half that is moved into both halves for an operand's swizzle, which costs nothing.
Registers pairsOf(ThreadEmitter& e, Value tile) {
  const Registers halves = e.registersOf(tile);
  Registers words = e.pack(halves, 32);
  for (auto [index, word] : llvm::enumerate(words))
    if (const Value half = halves[2 * index]; half == halves[2 * index + 1] && !matchPattern(half, m_Constant()))
      word = e.ptx("mov.b32 $0, {$1, $1};", e.getI32Type(), e.bitcast(half, e.getI16Type()), Effects::None).front();
  return words;
}

Registers pairArithmetic(ThreadEmitter& e, Operation* op, Type half) {
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return pairsOf(e, operand); });
  return llvm::map_to_vector(llvm::seq(operands.front().size()), [&](size_t i) {
    const Value x = operands[0][i], y = operands[1][i];
    if (isa<math::FmaOp>(op)) return fmaOfPairs(e, half, x, y, operands[2][i]);
    return isa<arith::MulFOp>(op) ? fmaOfPairs(e, half, x, y, twice(e, -0.0, half))
                                  : fmaOfPairs(e, half, y, twice(e, isa<arith::SubFOp>(op) ? -1 : 1, half), x);
  });
}

void bindWords(ThreadEmitter& e, Value tile, ValueRange words) {
  e.bind(tile, e.unpack(words, e.registerType(tile.getType()), e.registerTypes(tile.getType()).size()));
}

LogicalResult emitEmbed(ThreadEmitter& e, tile::EmbedOp op) {
  const Type half = op.getType().getElementType();
  // The binade above the subnormals has their spacing, so an integer may reach into it.
  bindWords(e, op,
            getElementTypeOrSelf(op.getCodes()).isInteger()
                ? spreadNibbles(e, op.getCodes(), mantissaBits(half) - 3, e.i32(0))
                : embedE2m1(e, op.getCodes(), half));
  return success();
}

LogicalResult emitRebias(ThreadEmitter& e, tile::RebiasOp op) {
  const Registers tables = e.registersOf(op.getTables());
  bindWords(e, op, e2m1ToE4m3(e, op.getCodes(), [&](size_t i) { return tables[i]; }));
  return success();
}

LogicalResult emitAllBelow(ThreadEmitter& e, tile::AllBelowOp op) {
  const Type half = getElementTypeOrSelf(op.getSource());
  const std::string pairs = fuse::codeName(half) + "x2";
  Value most = e.i32(0);
  for (const Value pair : e.pack(e.registersOf(op.getSource()), 32))
    most = e.compute("max." + pairs, e.getI32Type(), {most, e.compute("abs." + pairs, e.getI32Type(), pair)});
  // Magnitudes are in the order of their bits.
  const Value bound = e.shiftLeft(twice(e, std::exp2(op.getExponent()), half), 16);
  const Value isBelow = e.lessUnsigned(e.maxUnsigned(most, e.shiftLeft(most, 16)), bound);
  e.bind(op, e.ptx("vote.sync.all.pred $0, $1, 0xffffffff;", e.getI1Type(), isBelow, Effects::Ordered));
  return success();
}

LogicalResult emitDeal(ThreadEmitter& e, tile::DealOp op) {
  const Registers bytes =
      llvm::map_to_vector(dealtBytes(e, op), [&](Value byte) { return e.convert(byte, e.getI8Type()); });
  e.bind(op, e.unpack(bytes, e.registerType(op.getType()), 2 * bytes.size(), 4));
  return success();
}

}  // namespace

bool emitPacked(ThreadEmitter& e, Operation* op) {
  const Type from = getElementTypeOrSelf(op->getOperand(0));
  const Type to = getElementTypeOrSelf(op->getResult(0));
  const Registers source = e.registersOf(op->getOperand(0));
  const bool makesPairs = isa<BFloat16Type, Float16Type>(to) && source.size() % 2 == 0;
  const bool isE2m1 = isa<fuse::ConvertOp>(op) && isa<Float4E2M1FNType>(from);
  Registers words;
  if (makesPairs && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op))
    words = pairArithmetic(e, op, to);
  else if (makesPairs && isa<arith::UIToFPOp>(op) && from.isInteger(4))
    words = nibblesToHalves(e, op->getOperand(0), to);
  else if (makesPairs && isE2m1)
    words = e2m1ToHalves(e, op->getOperand(0), to);
  else if (makesPairs && isa<fuse::ConvertOp>(op) && isa<Float8E8M0FNUType>(from) && to.isBF16())
    words = ue8m0ToBf16(e, source);
  else if (isE2m1 && isa<Float8E4M3FNType>(to) && source.size() % 4 == 0)
    words = e2m1ToE4m3(e, op->getOperand(0), [&](size_t) { return plainTable(e); });
  else
    return false;
  bindWords(e, op->getResult(0), words);
  return true;
}

void addPackedRules(ThreadEmitter& emitter) {
  emitter.addRule(emitEmbed);
  emitter.addRule(emitRebias);
  emitter.addRule(emitAllBelow);
  emitter.addRule(emitDeal);
}

}  // namespace warpsmith
