// Ops that make, move, reduce and rank elements.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/reduction.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::reference {
namespace {

Tensor evaluate(arith::ConstantOp op, const Evaluation& /*values*/) {
  Tensor scalar(formatOf(op.getType()), {});
  const auto real = dyn_cast<FloatAttr>(op.getValue());
  const APInt bits = real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(op.getValue()).getValue();
  scalar.elements.front() = Number::ofBits(bits.getZExtValue(), scalar.format);
  return scalar;
}

Tensor evaluate(fuse::IotaOp op, const Evaluation& values) {
  return iota(formatOf(op.getType()), values.shapeOf(op), op.getDim());
}

Tensor evaluate(fuse::BroadcastOp op, const Evaluation& values) {
  const Tensor& source = values[op.getSource()];
  Shape strides(fuse::rankOf(op));
  for (const auto [dim, stride] : llvm::zip(op.getDims(), rowMajorStrides(source.shape))) strides[dim] = stride;
  return gatherStrided(source, values.shapeOf(op), 0, strides);
}

Tensor evaluate(fuse::ReshapeOp op, const Evaluation& values) {
  Tensor result = values[op.getSource()];
  result.shape = values.shapeOf(op);
  return result;
}

Tensor evaluate(fuse::SliceOp op, const Evaluation& values) {
  const Tensor& source = values[op.getSource()];
  const Shape strides = rowMajorStrides(source.shape);
  return gatherStrided(source, values.shapeOf(op), static_cast<int64_t>(op.getOffset()) * strides[op.getDim()],
                       strides);
}

Tensor evaluate(fuse::StridedSliceOp op, const Evaluation& values) {
  const Tensor& source = values[op.getSource()];
  Shape strides = rowMajorStrides(source.shape);
  const int64_t start = op.getOffsetAttr().getInt() * strides[op.getDim()];
  strides[op.getDim()] *= std::min(op.getStepAttr().getInt(), source.shape[op.getDim()]);
  return gatherStrided(source, values.shapeOf(op), start, strides);
}

Tensor evaluate(fuse::TransposeOp op, const Evaluation& values) {
  const Tensor& source = values[op.getSource()];
  Shape strides;
  for (const int64_t dim : op.getDims()) strides.push_back(rowMajorStrides(source.shape)[dim]);
  return gatherStrided(source, values.shapeOf(op), 0, strides);
}

Tensor evaluate(fuse::PadOp op, const Evaluation& values) {
  return concat({&values[op.getSource()]}, values.shapeOf(op), op.getDim());
}

Tensor evaluate(fuse::ConcatOp op, const Evaluation& values) {
  std::vector<const Tensor*> parts;
  for (const Value part : op.getParts()) parts.push_back(&values[part]);
  return concat(parts, values.shapeOf(op), op.getDim());
}

Tensor evaluate(fuse::TakeOp op, const Evaluation& values) {
  return take(values[op.getSource()], values[op.getIndices()]);
}

Tensor evaluate(fuse::ReduceOp op, const Evaluation& values) {
  return reduce(reductionOf(op.getCombiner()), values[op.getSource()], op.getDim());
}

Tensor evaluate(fuse::TopKMaskOp op, const Evaluation& values) {
  return topK(values[op.getKeys()], nullptr, static_cast<int64_t>(op.getK())).chosen;
}

}  // namespace

Reduction reductionOf(fuse::Combiner combiner) {
  if (combiner == fuse::Combiner::Add) return Reduction::Add;
  return combiner == fuse::Combiner::Max ? Reduction::Max : Reduction::Min;
}

bool evaluateTensorOp(Operation* op, Evaluation& values) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<arith::ConstantOp, fuse::IotaOp, fuse::BroadcastOp, fuse::ReshapeOp, fuse::SliceOp, fuse::PadOp,
            fuse::StridedSliceOp, fuse::TransposeOp, fuse::ConcatOp, fuse::TakeOp, fuse::ReduceOp, fuse::TopKMaskOp>(
          [&](auto known) {
            values.define(known.getResult(), evaluate(known, values));
            return true;
          })
      .Default(false);
}

}  // namespace warpsmith::reference
