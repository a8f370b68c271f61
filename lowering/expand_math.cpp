// expand-math: transcendental functions become the hardware's ex2, lg2, rcp and rsqrt, so no libdevice is needed.
// They are right to a few parts in 10^6. With fastmath<afn> they may also flush subnormals to zero.
#include <numbers>

#include "llvm/ADT/TypeSwitch.h"
#include "lowering/passes.h"
#include "lowering/polynomial.h"
#include "lowering/ptx_builder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith {

#define GEN_PASS_DEF_EXPANDMATH
#include "lowering/passes.pass-decls.inc"

namespace {

bool isApproximate(Operation* op) {
  auto withFlags = dyn_cast<arith::ArithFastMathInterface>(op);
  return withFlags && arith::bitEnumContainsAll(withFlags.getFastMathFlagsAttr().getValue(), arith::FastMathFlags::afn);
}

class MathExpander : public PtxBuilder {
 public:
  explicit MathExpander(Operation* op) : PtxBuilder(op->getLoc(), op), flushes_(isApproximate(op)) {}

  static bool expands(Operation* op) {
    if (isa<arith::DivFOp, math::SqrtOp>(op)) return isApproximate(op);
    return isa<math::RsqrtOp, math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::Log1pOp, math::TanhOp,
               math::ErfOp>(op);
  }

  Value expand(Operation* op) {
    const Type type = op->getResult(0).getType();
    const SmallVector<Value> x = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      return type.isF32() ? operand : arith::ExtFOp::create(*this, getF32Type(), operand);
    });
    const Value result = llvm::TypeSwitch<Operation*, Value>(op)
                             .Case([&](arith::DivFOp) { return mul(x[0], hardware("rcp", x[1])); })
                             .Case([&](math::SqrtOp) { return hardware("sqrt", x[0]); })
                             .Case([&](math::RsqrtOp) { return hardware("rsqrt", x[0]); })
                             .Case([&](math::ExpOp) { return exponential(x[0]); })
                             .Case([&](math::Exp2Op) { return hardware("ex2", x[0]); })
                             .Case([&](math::LogOp) { return logarithm(x[0], sub(x[0], 1.0), std::numbers::ln2); })
                             .Case([&](math::Log2Op) { return logarithm(x[0], sub(x[0], 1.0), 1); })
                             .Case([&](math::Log1pOp) { return logarithm(add(x[0], 1.0), x[0], std::numbers::ln2); })
                             .Case([&](math::TanhOp) { return hyperbolicTangent(x[0]); })
                             .Default([&](Operation*) { return errorFunction(x[0]); });
    return type.isF32() ? result : arith::TruncFOp::create(*this, type, result);
  }

 private:
  Value hardware(StringRef name, Value x) {
    return compute(name + (flushes_ ? ".approx.ftz.f32" : ".approx.f32"), x.getType(), x);
  }
  /// For a divisor that is known to be at least 1.
  Value reciprocal(Value x) { return compute("rcp.approx.ftz.f32", x.getType(), x); }
  Value exponential(Value x) { return hardware("ex2", mul(x, std::numbers::log2e)); }

  /// log2(x) * `factor`. The error of lg2 is absolute, so near 1 the series of 2 atanh((x - 1) / (x + 1)) takes over.
  Value logarithm(Value x, Value xMinusOne, double factor) {
    const Value far = mul(hardware("lg2", x), factor);
    const Value s = mul(xMinusOne, reciprocal(add(xMinusOne, 2.0)));
    const double twice = 2 * factor * std::numbers::log2e;
    return select(less(abs(xMinusOne), 0.25),
                  mul(s, polynomial(*this, mul(s, s), {twice, twice / 3, twice / 5, twice / 7})), far);
  }

  /// Both functions are 1 - something away from 0, which cancels near it. There, Taylor series take over.
  Value odd(Value x, double seriesBelow, ArrayRef<double> series, Value distanceFromOne) {
    const Value far = math::CopySignOp::create(*this, sub(1.0, distanceFromOne), x);
    return select(less(abs(x), seriesBelow), mul(x, polynomial(*this, mul(x, x), series)), far);
  }

  Value hyperbolicTangent(Value x) {
    const Value tail = mul(reciprocal(add(exponential(mul(abs(x), 2.0)), 1.0)), 2.0);
    return odd(x, 0.35, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835, -1382.0 / 155925}, tail);
  }

  /// Formula 7.1.26 of Abramowitz and Stegun.
  Value errorFunction(Value x) {
    const Value t = reciprocal(fma(abs(x), 0.3275911, 1.0));
    const Value sum = polynomial(*this, t, {0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429});
    const double c = 2 * std::numbers::inv_sqrtpi;
    return odd(x, 0.5, {c, -c / 3, c / 10, -c / 42, c / 216, -c / 1320}, mul(sum, exponential(neg(mul(x, x)))));
  }

  bool flushes_;
};

struct ExpandMath : impl::ExpandMathBase<ExpandMath> {
  void getDependentDialects(DialectRegistry& registry) const override { PtxBuilder::registerDialects(registry); }

  void runOnOperation() override {
    getOperation().walk([](Operation* op) {
      if (!MathExpander::expands(op)) return;
      op->getResult(0).replaceAllUsesWith(MathExpander(op).expand(op));
      op->erase();
    });
  }
};

}  // namespace
}  // namespace warpsmith
