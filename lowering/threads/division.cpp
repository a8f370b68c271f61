// Exact division of many elements by one number, as by a row's scale.
//
// div.rn takes a reciprocal, a range check and a branch for each element. With the rounded reciprocal r of d,
// q = x r and then q - (q d - x) r is the same rounded quotient (Brisebarre, Muller and Raina, 2004), unless a step
// overflows or underflows. One test for all of a thread's elements rules that out.
#include "lowering/threads/division.h"

#include "dialects/tile/pipeline_ops.h"
#include "lowering/control_flow.h"

namespace warpsmith {
namespace {

constexpr size_t kFewestDividends = 8;
constexpr float kLeast = 0x1p-60F;
constexpr float kMost = 0x1p60F;

/// The dividends may also be zero or NaN.
Value areModerate(ThreadEmitter& e, ArrayRef<Value> dividends, ArrayRef<Value> divisors) {
  Value largest = e.f32(0);
  Value smallest = e.i32(-1);
  for (const Value x : dividends) {
    largest = e.max(largest, e.abs(x));
    // Without the sign, and with zero wrapped around to the top.
    smallest = e.minUnsigned(smallest, e.sub(e.shiftLeft(e.bitcast(x, e.getI32Type()), 1), 1));
  }
  Value holds = e.both(e.less(largest, kMost), e.lessUnsigned(std::bit_cast<int32_t>(kLeast) * 2, smallest));
  for (const Value d : divisors) holds = e.both(holds, e.both(e.less(kLeast, d), e.less(d, kMost)));
  return holds;
}

}  // namespace

bool emitSharedDivision(ThreadEmitter& emitter, arith::DivFOp op) {
  ThreadEmitter& e = emitter;
  // A GEMM's roles have no registers to spare for a second path.
  if (!getElementTypeOrSelf(op.getType()).isF32() || op.getFastmath() != arith::FastMathFlags::none ||
      op->getParentOfType<tile::RoleOp>())
    return false;
  const Registers dividends = e.registersOf(op.getLhs());
  const Registers divisors = e.registersOf(op.getRhs());
  const SetVector<Value> distinct(divisors.begin(), divisors.end());
  if (dividends.size() < kFewestDividends * distinct.size()) return false;

  const auto byReciprocals = [&] {
    DenseMap<Value, Value> reciprocals;
    for (const Value d : distinct) reciprocals[d] = e.div(1.0, d);
    Values quotients;
    for (const auto [x, d] : llvm::zip(dividends, divisors)) {
      const Value estimate = e.mul(x, reciprocals[d]);
      quotients.push_back(e.fma(e.neg(e.fma(estimate, d, e.neg(x))), reciprocals[d], estimate));
    }
    return quotients;
  };
  const auto oneByOne = [&] {
    Values quotients;
    for (const auto [x, d] : llvm::zip(dividends, divisors)) quotients.push_back(e.div(x, d));
    return quotients;
  };
  e.bind(op, branch(e, areModerate(e, dividends, distinct.getArrayRef()), byReciprocals, oneByOne));
  return true;
}

}  // namespace warpsmith
