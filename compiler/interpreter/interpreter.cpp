#include "compiler/interpreter/interpreter.h"

#include <array>

namespace warpsmith::reference {
namespace {

constexpr std::array kFamilies = {evaluateFloatOp,   evaluateIntegerOp, evaluateLineOp,  evaluateMatmulOp,
                                  evaluateSegmentOp, evaluateSortOp,    evaluateTensorOp};

LogicalResult interpretBlock(Block& block, MutableArrayRef<Evaluation> ranks);

/// All at once, since a trip may yield its values in another order.
void assign(ValueRange to, ValueRange from, MutableArrayRef<Evaluation> ranks) {
  for (Evaluation& values : ranks) {
    auto tensors = llvm::map_to_vector<1>(from, [&](Value value) { return values[value]; });
    for (auto [value, tensor] : llvm::zip(to, tensors)) values.define(value, std::move(tensor));
  }
}

LogicalResult interpretLoop(fuse::RepeatOp loop, MutableArrayRef<Evaluation> ranks) {
  assign(loop.getCarried(), loop.getStarts(), ranks);
  for (const int64_t trip : llvm::seq(loop.getCountAttr().getInt())) {
    Tensor number(formatOf(loop.getTrip().getType()), {});
    number.elements.front() = Number::ofInteger(trip);
    for (Evaluation& values : ranks) values.define(loop.getTrip(), number);
    if (failed(interpretBlock(*loop.getBody(), ranks))) return failure();
    assign(loop.getCarried(), loop.getYielded(), ranks);
  }
  assign(loop.getEnds(), loop.getCarried(), ranks);
  return success();
}

bool isLastUse(Value value, Operation& op) {
  if (auto matmul = value.getDefiningOp<fuse::ProductOp>(); matmul && value == matmul.getGroups()) return false;
  return value.getParentBlock() == op.getBlock() && llvm::none_of(value.getUsers(), [&](Operation* user) {
           return op.isBeforeInBlock(op.getBlock()->findAncestorOpInBlock(*user));
         });
}

LogicalResult interpretBlock(Block& block, MutableArrayRef<Evaluation> ranks) {
  for (Operation& op : block.without_terminator()) {
    const auto evaluateAlone = [&](Evaluation& values) {
      return llvm::any_of(kFamilies, [&](auto evaluate) { return evaluate(&op, values); });
    };
    if (auto loop = dyn_cast<fuse::RepeatOp>(op)) {
      if (failed(interpretLoop(loop, ranks))) return failure();
    } else if (!evaluateCollectiveOp(&op, ranks) && !llvm::all_of(ranks, evaluateAlone)) {
      return op.emitOpError("is unknown to the reference interpreter");
    }
    for (const Value operand : op.getOperands())
      if (isLastUse(operand, op))
        for (Evaluation& values : ranks) values.forget(operand);
  }
  return success();
}

}  // namespace

Format formatOf(Type type) {
  const Type element = getElementTypeOrSelf(type);
  const auto bits = static_cast<int>(element.getIntOrFloatBitWidth());
  auto real = dyn_cast<FloatType>(element);
  if (!real) return {Format::Kind::Integer, bits, 0};
  if (isa<Float8E8M0FNUType>(real)) return {Format::Kind::PowerOfTwo, bits, 0};
  const int mantissaBits = static_cast<int>(real.getFPMantissaWidth()) - 1;
  if (bits < 8) return {Format::Kind::Finite, bits, mantissaBits};
  return {isa<Float8E4M3FNType>(real) ? Format::Kind::NanOnly : Format::Kind::Ieee, bits, mantissaBits};
}

Shape Evaluation::shapeOf(Value value) const {
  Shape shape = fuse::shapeOf(value).vec();
  for (const int64_t dim : fuse::dynamicDims(value)) {
    const fuse::NamedSize name = analysis_.nameOf(value, dim);
    shape[dim] = name.at(sizes_.at(name.symbol));
  }
  return shape;
}

LogicalResult interpret(fuse::KernelOp kernel, MutableArrayRef<Evaluation> ranks) {
  if (failed(interpretBlock(*kernel.getBody(), ranks))) return failure();
  for (Evaluation& values : ranks) skipRowsWithoutGroup(kernel, values);
  return success();
}

}  // namespace warpsmith::reference
