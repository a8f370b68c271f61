#include "compiler/interpreter/interpreter.h"

#include <array>

namespace warpsmith::reference {
namespace {

constexpr std::array kFamilies = {evaluateFloatOp,   evaluateIntegerOp, evaluateMatmulOp,
                                  evaluateSegmentOp, evaluateSortOp,    evaluateTensorOp};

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
    shape[dim] = sizes_.at(name.symbol) * name.times + name.plus;
  }
  return shape;
}

LogicalResult interpret(fuse::KernelOp kernel, MutableArrayRef<Evaluation> ranks) {
  for (Operation& op : kernel.getBody()->without_terminator()) {
    const auto evaluateAlone = [&](Evaluation& values) {
      return llvm::any_of(kFamilies, [&](auto evaluate) { return evaluate(&op, values); });
    };
    if (!evaluateCollectiveOp(&op, ranks) && !llvm::all_of(ranks, evaluateAlone)) {
      return op.emitOpError("is unknown to the reference interpreter");
    }
    for (const Value operand : op.getOperands()) {
      if (auto matmul = operand.getDefiningOp<fuse::ProductOp>(); matmul && operand == matmul.getGroups()) continue;
      if (llvm::none_of(operand.getUsers(), [&](Operation* user) { return op.isBeforeInBlock(user); }))
        for (Evaluation& values : ranks) values.forget(operand);
    }
  }
  for (Evaluation& values : ranks) skipRowsWithoutGroup(kernel, values);
  return success();
}

}  // namespace warpsmith::reference
