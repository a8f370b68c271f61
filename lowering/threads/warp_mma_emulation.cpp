// The block-scaled mma.sync on a GPU that lacks it. Each block of k is summed by the plain FP8 instruction, which has
// the same fragments, and scaled in f64, where the product of any two scales is exact.
#include <cmath>

#include "lowering/threads/rules.h"
#include "lowering/threads/warp_mma.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

constexpr int64_t kEachByte = 0x01010101;
constexpr int64_t kE4m3Bias = 7;

bool isFp8(Type type) { return fuse::elementBits(type) == 8; }

/// What a code is worth over the e4m3 number with the same fields.
double biasFactor(Type type) {
  const int64_t bias = 1 - APFloat::semanticsMinExponent(cast<FloatType>(type).getFloatSemantics());
  return isFp8(type) ? 1 : std::exp2(static_cast<double>(kE4m3Bias - bias));
}

class Emulation {
 public:
  Emulation(ThreadEmitter& emitter, tile::WarpMmaAttr atom, const WarpMmaOperands& operands)
      : e_(&emitter), atom_(atom), operands_(operands) {}

  Registers run() {
    ThreadEmitter& e = *e_;
    auto scalesOf = [&](Value words, Value firstLane, int64_t step) {
      return std::array{e.shuffleFrom(words, firstLane), e.shuffleFrom(words, e.add(firstLane, step))};
    };
    const std::array ofRows = scalesOf(operands_.aScales, e.bitAnd(e.lane(), ~3), 1);
    const std::array ofColumns = scalesOf(operands_.bScales, e.mul(e.bitAnd(e.lane(), 3), 8), 4);
    const double factor = biasFactor(atom_.getA()) * biasFactor(atom_.getB());

    Registers totals = llvm::map_to_vector(operands_.addend, [&](Value x) { return toF64(x); });
    for (int64_t block = 0; block < atom_.scaleCount(); ++block)
      for (auto [i, sum] : llvm::enumerate(sumBlock(block))) {
        const Value scale = e.mul(e.mul(scaleOf(ofRows.at(i / 2), block), factor), scaleOf(ofColumns.at(i % 2), block));
        totals[i] = e.add(totals[i], e.mul(toF64(sum), scale));
      }
    return llvm::map_to_vector(totals, [&](Value x) -> Value { return arith::TruncFOp::create(e, e.getF32Type(), x); });
  }

 private:
  Value toF64(Value x) { return arith::ExtFOp::create(*e_, e_->getF64Type(), x); }

  Value scaleOf(Value word, int64_t block) {
    ThreadEmitter& e = *e_;
    const int64_t usedBits = isa<Float8E8M0FNUType>(atom_.getScale()) ? 0xFF : 0x7F;
    const Value byte = e.convert(e.bitAnd(e.shiftRightUnsigned(word, 8 * block), usedBits), e.getI8Type());
    return toF64(convertFloats(e, e.target(), byte, atom_.getScale(), e.getF32Type()).front());
  }

  /// Moves the fields of four codes, a byte each, to those of e4m3.
  Value toFp8(Value word, Type type) {
    ThreadEmitter& e = *e_;
    if (isFp8(type)) return word;
    const Value magnitudes = e.bitAnd(word, kEachByte * (isa<Float4E2M1FNType>(type) ? 0x1C : 0x1F));
    const Value signs = e.shiftLeft(e.bitAnd(word, kEachByte * 0x20), 2);
    return e.bitOr(signs, e.shiftLeft(magnitudes, isa<Float6E3M2FNType>(type) ? 1 : 0));
  }

  /// The FP8 fragment that has the codes of one scale's block. Of 64 nibbles, each half of the registers has 32, which
  /// are summed in another order: the even ones, then the odd.
  Registers fragment(ArrayRef<Value> words, Type type, int64_t block) {
    ThreadEmitter& e = *e_;
    if (!atom_.takesNibbles()) return llvm::map_to_vector(words, [&](Value word) { return toFp8(word, type); });
    const size_t count = words.size() / 2;
    const ArrayRef<Value> half = words.slice(block * 2 / atom_.scaleCount() * count, count);
    Registers result;
    for (const Value word : half) result.push_back(toFp8(e.shiftLeft(word, 2), type));
    for (const Value word : half) result.push_back(toFp8(e.shiftRightUnsigned(word, 2), type));
    if (atom_.scaleCount() == 2) return result;
    // A block of 16 lies in two lanes of each quad.
    const Value inBlock = e.equal(e.bitAnd(e.lane(), 2), block % 2 * 2);
    return llvm::map_to_vector(result, [&](Value word) { return e.select(inBlock, word, 0); });
  }

  Registers sumBlock(int64_t block) {
    ThreadEmitter& e = *e_;
    auto name = [](Type type) { return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3"; };
    Registers inputs = fragment(operands_.a, atom_.getA(), block);
    inputs.append(fragment(operands_.b, atom_.getB(), block));
    inputs.push_back(e.f32(0));
    return e.ptx(Twine("mma.sync.aligned.m16n8k32.row.col.f32.") + name(atom_.getA()) + "." + name(atom_.getB()) +
                     ".f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $10, $10, $10};",
                 SmallVector<Type>(4, e.getF32Type()), inputs, Effects::Ordered);
  }

  ThreadEmitter* e_;
  tile::WarpMmaAttr atom_;
  WarpMmaOperands operands_;
};

}  // namespace

Registers emulateWarpMma(ThreadEmitter& emitter, tile::WarpMmaAttr atom, const WarpMmaOperands& operands) {
  return Emulation(emitter, atom, operands).run();
}

}  // namespace warpsmith
