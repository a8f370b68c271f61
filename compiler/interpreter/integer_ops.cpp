// Elementwise ops that take or give integers. Where `arith` leaves a result undefined, it is undecided.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/elementwise.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::reference {
namespace {

using Result = std::optional<APInt>;
using IntegerFunction = Result (*)(const APInt&, const APInt&);

bool canDivide(const APInt& a, const APInt& b) { return !b.isZero() && !(a.isMinSignedValue() && b.isAllOnes()); }
bool canShift(const APInt& by) { return by.ult(by.getBitWidth()); }

const llvm::StringMap<IntegerFunction>& integerOps() {
  using In = const APInt&;
  static const llvm::StringMap<IntegerFunction> kOps = {
      {"arith.addi", [](In a, In b) -> Result { return a + b; }},
      {"arith.subi", [](In a, In b) -> Result { return a - b; }},
      {"arith.muli", [](In a, In b) -> Result { return a * b; }},
      {"arith.divsi", [](In a, In b) { return canDivide(a, b) ? a.sdiv(b) : Result(); }},
      {"arith.remsi", [](In a, In b) { return canDivide(a, b) ? a.srem(b) : Result(); }},
      {"arith.divui", [](In a, In b) { return b.isZero() ? Result() : a.udiv(b); }},
      {"arith.remui", [](In a, In b) { return b.isZero() ? Result() : a.urem(b); }},
      {"arith.maxsi", [](In a, In b) -> Result { return llvm::APIntOps::smax(a, b); }},
      {"arith.minsi", [](In a, In b) -> Result { return llvm::APIntOps::smin(a, b); }},
      {"arith.maxui", [](In a, In b) -> Result { return llvm::APIntOps::umax(a, b); }},
      {"arith.minui", [](In a, In b) -> Result { return llvm::APIntOps::umin(a, b); }},
      {"arith.andi", [](In a, In b) -> Result { return a & b; }},
      {"arith.ori", [](In a, In b) -> Result { return a | b; }},
      {"arith.xori", [](In a, In b) -> Result { return a ^ b; }},
      {"arith.shli", [](In a, In b) { return canShift(b) ? a.shl(b) : Result(); }},
      {"arith.shrsi", [](In a, In b) { return canShift(b) ? a.ashr(b) : Result(); }},
      {"arith.shrui", [](In a, In b) { return canShift(b) ? a.lshr(b) : Result(); }},
  };
  return kOps;
}

Number integerToFloat(const APInt& integer, bool isSigned, FloatType type) {
  APFloat real(type.getFloatSemantics());
  real.convertFromAPInt(integer, isSigned, APFloat::rmNearestTiesToEven);
  return Number::exactly(real.convertToDouble());
}

using ExactFunction = std::function<std::optional<Number>(const Number&, const Number&)>;

/// Null for an op of another family.
ExactFunction functionOf(Operation* op) {
  const Format from = formatOf(op->getOperand(0).getType());
  const Type type = getElementTypeOrSelf(op->getResult(0).getType());
  const Format to = formatOf(type);
  const auto read = [from](const Number& number) { return APInt(from.bits, number.bits(from)); };
  if (const IntegerFunction function = integerOps().lookup(op->getName().getStringRef())) {
    return [=](const Number& a, const Number& b) {
      const Result result = function(read(a), read(b));
      return result ? std::optional(Number::ofBits(result->getZExtValue(), to)) : std::nullopt;
    };
  }
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    return [=, predicate = comparison.getPredicate()](const Number& a, const Number& b) {
      return Number::ofInteger(arith::applyCmpPredicate(predicate, read(a), read(b)) ? 1 : 0);
    };
  }
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    return [=](const Number& a, const Number&) {
      return integerToFloat(read(a), isa<arith::SIToFPOp>(op), cast<FloatType>(type));
    };
  }
  if (isa<arith::ExtSIOp>(op)) {
    return [=](const Number& a, const Number&) { return Number::ofBits(read(a).getSExtValue(), to); };
  }
  if (!isa<arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp>(op)) return nullptr;
  return [=](const Number& a, const Number&) {
    const bool hasFreeBits = from.isFloat() && std::isnan(a.value);
    return hasFreeBits ? std::nullopt : std::optional(Number::ofBits(a.bits(from), to));
  };
}

}  // namespace

bool evaluateIntegerOp(Operation* op, Evaluation& values) {
  if (!fuse::isElementwise(op)) return false;
  std::vector<const Tensor*> operands;
  for (const Value operand : op->getOperands()) operands.push_back(&values[operand]);
  const Value result = op->getResult(0);
  if (isa<arith::SelectOp>(op)) {
    values.define(result, select(*operands[0], *operands[1], *operands[2]));
  } else if (isa<arith::FPToSIOp>(op)) {
    values.define(result, floatsToIntegers(*operands[0], formatOf(result.getType())));
  } else if (const ExactFunction function = functionOf(op)) {
    values.define(result, mapExactly(function, operands, formatOf(result.getType())));
  } else {
    return false;
  }
  return true;
}

}  // namespace warpsmith::reference
