#include "lowering/schedule/matmul/loaders/scale_copies.h"

#include "lowering/schedule/matmul/loaders/loader.h"

namespace warpsmith::matmul {
namespace {

const fuse::Port* sourceOf(const Operand& operand) { return operand.scales ? operand.scales : operand.scaleTable; }

}  // namespace

bool ScaleCopy::serves(const Operand& operand, const ScaleGrid& grid) {
  return sourceOf(operand) && operand.scaleType().isF32() && (grid.shape[1] == 1 || grid.depth == operand.blockK);
}

ScaleCopy::ScaleCopy(const Context& context, const Operand& operand, const ScaleGrid& grid, Value group, Value rows)
    : c_(&context),
      operand_(&operand),
      port_(sourceOf(operand)),
      grid_(grid),
      address_(context.host.address(*port_)),
      rows_(rows) {
  if (fuse::rankOf(port_->value) == 3)
    address_ = context.b.add(address_, context.b.mul(context.i64(group), context.host.strideBytes(*port_, 0)));
}

ScaleCopy ScaleCopy::ofTokens(const Context& c, const WorkItem& item) {
  fuse::Builder& b = c.b;
  const Operand& tokens = c.problem.tokens;
  const ScaleGrid grid = ScaleGrid::ofTokens(c.problem, c.plan);
  if (!tokens.scales)
    return {c, tokens, grid, item.group,
            gatheredRows(c, item, tokens.gatheredScaleRows, *tokens.scaleTable, c.plan.tokens())};
  const Value place = b.iota({grid.shape[0]}, 0, b.getI32Type());
  const Value rows = b.select(b.less(place, item.rows), b.add(place, item.row), -1);
  return {c, tokens, grid, item.group, c.laidOut(rows, tile::laneLayout(grid.shape[0]))};
}

ScaleCopy ScaleCopy::ofWeights(const Context& c, const ScaleGrid& grid, const WorkItem& item, int64_t band) {
  fuse::Builder& b = c.b;
  const Operand& weights = c.problem.weights;
  const int64_t width = c.problem.bandWidth();
  const Value inBand = b.add(b.mul(b.iota({grid.shape[0]}, 0, b.getI32Type()), grid.rows), item.column);
  const Value rows = b.select(b.less(inBand, width), weights.scaleRow(b, b.add(inBand, band * width)), -1);
  return {c, weights, grid, item.group, c.laidOut(rows, tile::laneLayout(grid.shape[0]))};
}

void ScaleCopy::start(Value k, Value buffer) const {
  fuse::Builder& b = c_->b;
  const int64_t last = fuse::rankOf(port_->value) - 1;
  const int64_t blockK = operand_->blockK;
  const Value step = c_->host.strideBytes(*port_, last);
  const Value first = blockK == 0 ? address_ : b.add(address_, b.mul(c_->i64(b.divUnsigned(k, blockK)), step));
  const bool mayOverrun = blockK != 0 && (c_->overrunsK() || grid_.shape[1] * grid_.depth > c_->plan.tileK);
  const Value columns = mayOverrun ? b.ceilDiv(b.max(b.sub(c_->problem.k, k), 0), grid_.depth) : b.i32(grid_.shape[1]);
  tile::AsyncCopyOp::create(b, first, rows_, c_->host.strideBytes(*port_, last - 1), b.mul(columns, sizeof(float)),
                            buffer, step, /*count=*/Value());
}

}  // namespace warpsmith::matmul
