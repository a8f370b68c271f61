// Elementwise ops on floats, and how accurate a kernel must be in each.
#include <cmath>
#include <numbers>

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/elementwise.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith::reference {
namespace {

constexpr double kUlp = 0x1p-23;

struct FloatOp {
  FloatFunction function;
  Accuracy plain;
  /// Under `fastmath<afn>`.
  Accuracy approximate = plain;
};

double maximum(double a, double b) { return a == b && std::signbit(a) ? b : std::fmax(a, b); }
double minimum(double a, double b) { return -maximum(-a, -b); }

const llvm::StringMap<FloatOp>& floatOps() {
  constexpr Accuracy kClose{.relative = 4 * kUlp};
  constexpr Accuracy kExponential{.relative = 4 * kUlp, .relativePerUnit = 1.2 * kUlp, .absolute = 0x1p-149};
  constexpr Accuracy kSeries{.relative = 16 * kUlp, .absolute = 0x1p-149};
  // NOLINTBEGIN(readability-named-parameter)
  static const llvm::StringMap<FloatOp> kOps = {
      {"fuse.convert", {[](double a, double, double) { return a; }}},
      {"arith.addf", {[](double a, double b, double) { return a + b; }}},
      {"arith.subf", {[](double a, double b, double) { return a - b; }}},
      {"arith.mulf", {[](double a, double b, double) { return a * b; }}},
      {"arith.divf", {[](double a, double b, double) { return a / b; }, {}, kClose}},
      {"arith.negf", {[](double a, double, double) { return -a; }}},
      {"arith.maximumf", {[](double a, double b, double) { return std::isunordered(a, b) ? a + b : maximum(a, b); }}},
      {"arith.minimumf", {[](double a, double b, double) { return std::isunordered(a, b) ? a + b : minimum(a, b); }}},
      {"arith.maxnumf", {[](double a, double b, double) { return maximum(a, b); }}},
      {"arith.minnumf", {[](double a, double b, double) { return minimum(a, b); }}},
      {"math.absf", {[](double a, double, double) { return std::abs(a); }}},
      {"math.copysign", {[](double a, double b, double) { return std::copysign(a, b); }}},
      {"math.fma", {[](double a, double b, double c) { return std::fma(a, b, c); }, {.relative = 0x1p-52}}},
      {"math.floor", {[](double a, double, double) { return std::floor(a); }}},
      {"math.ceil", {[](double a, double, double) { return std::ceil(a); }}},
      {"math.roundeven", {[](double a, double, double) { return std::nearbyint(a); }}},
      {"math.sqrt", {[](double a, double, double) { return std::sqrt(a); }, {}, kClose}},
      {"math.rsqrt", {[](double a, double, double) { return 1 / std::sqrt(a); }, kClose}},
      {"math.exp", {[](double a, double, double) { return std::exp(a); }, kExponential}},
      {"math.exp2",
       {[](double a, double, double) { return std::exp2(a); }, {.relative = 4 * kUlp, .absolute = 0x1p-149}}},
      {"math.log", {[](double a, double, double) { return std::log(a); }, kSeries}},
      {"math.log2", {[](double a, double, double) { return std::log2(a); }, kSeries}},
      {"math.log1p", {[](double a, double, double) { return std::log1p(a); }, kSeries}},
      {"math.tanh", {[](double a, double, double) { return std::tanh(a); }, kSeries}},
      {"math.sin", {[](double a, double, double) { return std::sin(a); }, kClose}},
      {"math.cos", {[](double a, double, double) { return std::cos(a); }, kClose}},
      {"math.erf", {[](double a, double, double) { return std::erf(a); }, kSeries}},
  };
  // NOLINTEND(readability-named-parameter)
  return kOps;
}

Accuracy accuracyOf(Operation* op, const FloatOp& meaning) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  const arith::FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  const auto has = [&](arith::FastMathFlags any) { return flags && arith::bitEnumContainsAny(flags.getValue(), any); };
  const bool approximate = has(arith::FastMathFlags::afn | arith::FastMathFlags::arcp);
  Accuracy accuracy = approximate ? meaning.approximate : meaning.plain;
  accuracy.flushes = approximate;
  accuracy.mayStayUnrounded = isa<arith::MulFOp>(op) && has(arith::FastMathFlags::contract);
  return accuracy;
}

Outcomes outcomesOf(arith::CmpFPredicate predicate) {
  const auto holds = [&](double left) { return arith::applyCmpPredicate(predicate, APFloat(left), APFloat(0.0)); };
  return {holds(-1), holds(0), holds(1), holds(std::nan(""))};
}

/// Nothing says which sign a NaN has.
void forgetSignsOfNans(const Tensor& signs, Tensor& result) {
  for (auto [sign, element] : llvm::zip(signs.elements, result.elements)) {
    if (!std::isnan(sign.value)) continue;
    for (const double bound : {element.low, element.high}) element.admit(-bound);
  }
}

/// An approximate division goes through the reciprocal, which is subnormal for these divisors.
void forgetQuotientsOfHugeDivisors(const Tensor& divisors, Tensor& result) {
  for (auto [divisor, element] : llvm::zip(divisors.elements, result.elements)) {
    if (std::isfinite(divisor.value) && std::max(-divisor.low, divisor.high) > 0x1p126)
      element = Number::undecided(element.value);
  }
}

/// A sine or a cosine also has extremes inside its operand's range, where its slope changes sign.
void admitPeaks(const Tensor& angles, bool isSine, Tensor& result) {
  const auto rises = [&](double angle) { return (isSine ? std::cos(angle) : -std::sin(angle)) > 0; };
  for (auto [angle, element] : llvm::zip(angles.elements, result.elements)) {
    const bool isWide = angle.high - angle.low >= std::numbers::pi;
    if (isWide || (rises(angle.low) && !rises(angle.high))) element.admit(1);
    if (isWide || (!rises(angle.low) && rises(angle.high))) element.admit(-1);
  }
}

}  // namespace

bool evaluateFloatOp(Operation* op, Evaluation& values) {
  if (auto comparison = dyn_cast<arith::CmpFOp>(op)) {
    values.define(comparison, compareFloats(outcomesOf(comparison.getPredicate()), values[comparison.getLhs()],
                                            values[comparison.getRhs()]));
    return true;
  }
  const auto meaning = floatOps().find(op->getName().getStringRef());
  if (meaning == floatOps().end()) return false;
  std::vector<const Tensor*> operands;
  for (const Value operand : op->getOperands()) operands.push_back(&values[operand]);
  const Accuracy accuracy = accuracyOf(op, meaning->second);
  Tensor result = mapFloats(meaning->second.function, operands, formatOf(op->getResult(0).getType()), accuracy);
  if (meaning->first() == "math.copysign") forgetSignsOfNans(*operands.back(), result);
  if (isa<math::SinOp, math::CosOp>(op)) admitPeaks(*operands.front(), isa<math::SinOp>(op), result);
  if (isa<arith::DivFOp>(op) && accuracy.flushes) forgetQuotientsOfHugeDivisors(*operands.back(), result);
  values.define(op->getResult(0), std::move(result));
  return true;
}

}  // namespace warpsmith::reference
