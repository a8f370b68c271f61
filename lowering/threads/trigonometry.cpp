// Sines and cosines of any angle. The hardware's lose all accuracy at large ones.
//
// The reduction of a huge angle is longer than all the rest and seldom runs, so several registers share one copy of it.
#include <numbers>

#include "lowering/control_flow.h"
#include "lowering/polynomial.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith {
namespace {

constexpr double kLeastHugeAngle = 0x1p20;
constexpr size_t kAnglesInOneLoop = 8;

/// An angle as `quadrant` pi/2 + `rest`, where |rest| is at most about pi/4. Only two bits of the quadrant count.
struct Reduced {
  Value rest, quadrant;
};

/// Cody and Waite's reduction, with pi/2 in three parts.
Reduced reduceModerate(fuse::Builder& b, Value angle) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr double kRounder = 0x1.8p23;
  const Value shifted = b.fma(angle, 2 / std::numbers::pi, kRounder);
  const Value quarters = b.sub(shifted, kRounder);
  Value rest = angle;
  for (const double part : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50}) rest = b.fma(quarters, -part, rest);
  return {rest, b.bitcast(shifted, b.getI32Type())};
}

/// Payne and Hanek's reduction, through the quarter turns modulo 4 with 62 bits after the point. Only 96 bits of 2/pi
/// count, since those before them add whole turns. Selects pick them, so there is no table.
Reduced reduceHuge(fuse::Builder& b, Value angle) {
  constexpr std::array<uint32_t, 8> kTwoOverPi = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                  0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  const Value bits = b.bitcast(angle, b.getI32Type());
  const Value mantissa = b.zeroExtend(b.bitOr(b.bitAnd(bits, 0x7FFFFF), 0x800000), b.getI64Type());
  const Value skipped = b.sub(b.shiftRightUnsigned(bits, 23), 120);
  const Values words = llvm::map_to_vector(llvm::seq<size_t>(0, 4), [&](size_t position) {
    return b.pick(b.shiftRightUnsigned(skipped, 5), llvm::map_to_vector(llvm::seq<size_t>(0, 5), [&](size_t first) {
                    return b.i32(std::bit_cast<int32_t>(kTwoOverPi.at(first + position)));
                  }));
  });
  const auto term = [&](size_t position) {
    const Value window = LLVM::FshlOp::create(b, words[position], words[position + 1], skipped);
    return b.mul(mantissa, b.zeroExtend(window, b.getI64Type()));
  };
  const Value low = b.shiftRightUnsigned(term(2), 32);
  const Value middle = b.add(term(1), low);
  const Value turns = b.add(b.shiftLeft(term(0), 32), middle);
  const Value rest = b.mul(b.toF32(b.shiftLeft(turns, 2)), std::numbers::pi / 2 * 0x1p-64);
  // An infinity makes a NaN here.
  return {b.fma(angle, 0.0, rest), b.convert(b.shiftRightUnsigned(b.add(turns, int64_t{1} << 61), 62), b.getI32Type())};
}

/// Gives the rests and then the quadrants. Neither depends on the other angles.
Values reduce(fuse::Builder& b, ArrayRef<Value> angles) {
  const size_t count = angles.size();
  Values usual(2 * count);
  Value largest;
  for (const auto [i, angle] : llvm::enumerate(angles)) {
    const Reduced reduced = reduceModerate(b, angle);
    usual[i] = reduced.rest;
    usual[count + i] = reduced.quadrant;
    largest = largest ? b.max(largest, angle) : angle;
  }
  // Registers cannot be indexed, so each turn takes the first angle, and puts its results behind the others.
  const auto reduceFirst = [&](Value /*turn*/, ValueRange queue) {
    const Reduced huge = reduceHuge(b, queue.front());
    const Reduced moderate = reduceModerate(b, queue.front());
    const Value isHuge = b.lessEqual(kLeastHugeAngle, queue.front());
    Values next(queue.drop_front());
    next[count - 1] = b.select(isHuge, huge.rest, moderate.rest);
    next.push_back(b.select(isHuge, huge.quadrant, moderate.quadrant));
    return next;
  };
  return when(b, b.lessEqual(kLeastHugeAngle, largest), usual, [&] {
    if (count == 1) {
      const Reduced huge = reduceHuge(b, angles.front());
      return Values{huge.rest, huge.quadrant};
    }
    Values queue(angles);
    queue.append(count, b.i32(0));
    return rolledLoop(b, std::ssize(angles), queue, reduceFirst);
  });
}

Value sineOf(fuse::Builder& b, Reduced angle) {
  const Value square = b.mul(angle.rest, angle.rest);
  const Value series = polynomial(b, square, {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  const Value ofSine = b.fma(b.mul(angle.rest, square), series, angle.rest);
  const Value ofCosine = polynomial(b, square, {1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320});
  return b.select(b.equal(b.bitAnd(angle.quadrant, 1), 0), ofSine, ofCosine);
}

/// Both reduce |x| in the same way, so CSE leaves one reduction for a sine and a cosine of the same angles.
template <class Op>
LogicalResult emitSinusoid(ThreadEmitter& b, Op op) {
  constexpr bool kIsCosine = std::is_same_v<Op, math::CosOp>;
  const Type i32 = b.getI32Type();
  const Registers operands = b.registersOf(op.getOperand());
  const SetVector<Value> distinct(operands.begin(), operands.end());
  DenseMap<Value, Value> results;
  for (size_t first = 0; first < distinct.size(); first += kAnglesInOneLoop) {
    const ArrayRef<Value> group = distinct.getArrayRef().drop_front(first).take_front(kAnglesInOneLoop);
    const Values wide = llvm::map_to_vector(
        group, [&](Value x) -> Value { return x.getType().isF32() ? x : arith::ExtFOp::create(b, b.getF32Type(), x); });
    const Values reduced = reduce(b, llvm::map_to_vector(wide, [&](Value x) { return b.abs(x); }));
    for (const auto [i, x] : llvm::enumerate(group)) {
      const Value quadrant = b.add(reduced[group.size() + i], kIsCosine ? 1 : 0);
      Value sign = b.shiftLeft(quadrant, 30);
      if (!kIsCosine) sign = b.bitXor(sign, b.bitcast(wide[i], i32));
      const Value bits = b.bitcast(sineOf(b, {reduced[i], quadrant}), i32);
      const Value result = b.bitcast(b.bitXor(bits, b.bitAnd(sign, INT32_MIN)), b.getF32Type());
      results[x] = x.getType().isF32() ? result : arith::TruncFOp::create(b, x.getType(), result);
    }
  }
  b.bind(op, llvm::map_to_vector(operands, [&](Value x) { return results[x]; }));
  return success();
}

}  // namespace

void addTrigonometryRules(ThreadEmitter& emitter) {
  emitter.addRule(emitSinusoid<math::SinOp>);
  emitter.addRule(emitSinusoid<math::CosOp>);
}

}  // namespace warpsmith
