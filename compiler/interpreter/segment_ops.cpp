// Ops that gather, reduce and mask whole rows.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/segments.h"
#include "llvm/ADT/TypeSwitch.h"

namespace warpsmith::reference {
namespace {

Tensor evaluate(fuse::SegmentReduceOp op, const Evaluation& values) {
  const Tensor& source = values[op.getSource()];
  return reduceSegments(reductionOf(op.getCombiner()), source,
                        segmentsOf(values[op.getIndptr()], source.shape.front()));
}

Tensor evaluate(fuse::SegmentBroadcastOp op, const Evaluation& values) {
  const int64_t rows = values.shapeOf(op).front();
  return broadcastSegments(values[op.getSource()], segmentsOf(values[op.getIndptr()], rows), rows);
}

Tensor evaluate(fuse::SegmentLengthOp op, const Evaluation& values) {
  return segmentLengths(segmentsOf(values[op.getIndptr()], values.shapeOf(op.getSource()).front()));
}

Tensor evaluate(fuse::GatherOp op, const Evaluation& values) {
  return gatherRows(values[op.getTable()], values[op.getIndices()]);
}

Tensor evaluate(fuse::WriteIfOp op, const Evaluation& values) {
  return keepRows(values[op.getSource()], values[op.getRows()]);
}

}  // namespace

bool evaluateSegmentOp(Operation* op, Evaluation& values) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<fuse::SegmentReduceOp, fuse::SegmentBroadcastOp, fuse::SegmentLengthOp, fuse::GatherOp, fuse::WriteIfOp>(
          [&](auto known) {
            values.define(known.getResult(), evaluate(known, values));
            return true;
          })
      .Default(false);
}

}  // namespace warpsmith::reference
