#include "lowering/schedule/matmul/loaders/operand_tiler.h"

namespace warpsmith::matmul {

using fuse::shapeOf;

Spread prologueSpread(const Problem& problem, const Plan& plan) {
  // A lane holds whole words of codes.
  const auto isFp6 = [](const Operand& operand) { return fuse::elementBits(operand.codeType()) == 6; };
  const int64_t width = isFp6(problem.tokens) || isFp6(problem.weights) ? 16 : 8;
  return {tile::kLanes, std::min(plan.tileK / width, tile::kLanes), width};
}

OperandTiler::OperandTiler(const Context& context, const Operand& operand, Value group, Value rows, Value exist,
                           TensorAccess::Strides strides)
    : c_(&context),
      operand_(&operand),
      access_(context.host, strides),
      tiler_(context.host, access_, context.b, {}),
      rows_{.shape = {shapeOf(rows).front()}, .keptDim = 0} {
  if (fuse::rankOf(operand.codeValue) == 3) rows_.ranges.push_back({.index = {context.i64(group)}});
  rows_.ranges.push_back({.index = {context.i64(rows), {0}}, .mask = {exist, {0}}});
}

OperandTiler::OperandTiler(const Context& context, const WorkItem& item, Value down, int64_t count,
                           TensorAccess::Strides strides)
    : OperandTiler(context, context.problem.tokens, item.group,
                   context.b.add(context.b.iota({count}, 0, context.b.getI32Type()), context.b.add(item.row, down)),
                   context.b.less(context.b.iota({count}, 0, context.b.getI32Type()), context.b.sub(item.rows, down)),
                   strides) {
  const tile::Layout layout = defaultLayout({count}, prologueSpread(context.problem, context.plan));
  const std::array<int64_t, 2> origin = {0, 0}, once = {1, 1};
  for (auto [statistic, buffer] : llvm::zip(operand_->prologue.statistics, item.statistics)) {
    const Value reduced = statistic.op->getResult(0);
    const Type type = tile::withLayout(RankedTensorType::get({count}, getElementTypeOrSelf(reduced)), layout);
    const Value read = tile::ReadOp::create(context.b, type, buffer, /*shift=*/Value(), down, origin, once);
    tiler_.bindRows(reduced, hideLayout(context.b, read));
  }
}

void OperandTiler::loadIndicesOfScales() {
  if (auto gather = operand_->scaleValue.getDefiningOp<fuse::GatherOp>();
      gather && fuse::rankOf(gather.getTable()) == 2)
    tiler_.get(gather.getIndices(), rows_);
}

Value OperandTiler::stepOf(Value k) const { return c_->i64(c_->b.divUnsigned(k, c_->plan.tileK)); }

Placement OperandTiler::columnsAt(Value step, int64_t count) const {
  Placement at = rows_;
  at.shape.push_back(count);
  at.ranges.push_back(
      {.tileDim = 1, .index = {step}, .scale = count, .reach = c_->plan.steps * c_->plan.splitK * count});
  return at;
}

Value OperandTiler::getOrZero(Value value, const Placement& at, const Tile& exists) {
  const TileBuilder tiles(c_->b, at.shape);
  return tiles.expand(tiles.select(exists, tiler_.get(value, at)));
}

Value OperandTiler::codes(Value k) {
  const Placement at = columnsAt(stepOf(k), c_->plan.tileK);
  return getOrZero(operand_->codeValue, at, TileBuilder(c_->b, at.shape).inside(at.ranges.back(), c_->problem.k));
}

Value OperandTiler::scales(Value k, int64_t depth, int64_t columns) {
  fuse::Builder& b = c_->b;
  Placement at = columnsAt(stepOf(k), columns);
  const TileBuilder tiles(b, at.shape);
  const Value starts = b.add(b.mul(b.iota({columns}, 0, b.getI32Type()), depth), k);
  const Tile exists = {b.less(starts, c_->problem.k), {1}};
  // Where each column is one block, the placement is the one at which the codes need their scales.
  if (operand_->blockK == 0)
    at.ranges.back() = {};
  else if (operand_->blockK != depth || columns * depth != c_->plan.tileK)
    at.ranges.back() = {.index = {c_->i64(b.divUnsigned(starts, operand_->blockK)), {1}}, .mask = exists};
  return getOrZero(operand_->scaleValue, at, tiles.both(rows_.ranges.back().mask, exists));
}

Value OperandTiler::tableRows(Value indices, const fuse::Port& table) {
  fuse::Builder& b = c_->b;
  const Value rows = TileBuilder(b, rows_.shape).expand(tiler_.get(indices, rows_));
  const Value inTable = b.lessUnsigned(b.convert(rows, b.getI64Type()), c_->host.size(table.value, 0));
  return b.select(b.both(inTable, rows_.ranges.back().mask.value), rows, -1);
}

Placement OperandTiler::rowsOf(const RowStatistic& statistic) {
  fuse::Builder& b = c_->b;
  const TileBuilder tiles(b, rows_.shape);
  Placement at = rows_;
  for (fuse::GatherOp gather : statistic.gathers) {
    at.ranges.truncate(fuse::rankOf(gather.getIndices()));
    const Value rows = b.convert(tiles.expand(tiler_.get(gather.getIndices(), at)), b.getI64Type());
    at.ranges = {{.index = {rows, {0}}, .mask = {b.lessUnsigned(rows, c_->host.size(gather.getTable(), 0)), {0}}}};
  }
  at.ranges.truncate(statistic.rowDims);
  return at;
}

Values OperandTiler::reduceRows(int64_t elements) {
  fuse::Builder& b = c_->b;
  Values results;
  for (RowStatistic statistic : operand_->prologue.statistics) {
    const Value source = statistic.op.getSource();
    const int64_t dim = statistic.op.getDimAttr().getInt();
    const int64_t size = shapeOf(source)[dim];
    const auto step = static_cast<int64_t>(std::clamp<uint64_t>(
        llvm::bit_floor<uint64_t>(elements / statistic.termElements), 1, llvm::PowerOf2Ceil(size)));
    const int64_t trips = llvm::divideCeilSigned(size, step);
    Placement at = rowsOf(statistic);
    // Its other dimensions have one element.
    at.ranges.resize(fuse::rankOf(source));
    at.shape.push_back(step);

    const fuse::Combiner combiner = statistic.op.getCombiner();
    const Type element = getElementTypeOrSelf(source);
    const Tile none = {b.as(fuse::identityOf(combiner, element), element)};
    const auto addTerms = [&](Value trip, ValueRange total) {
      at.ranges[dim] = {.tileDim = 1, .index = {c_->i64(trip)}, .scale = step, .reach = trips * step};
      const TileBuilder tiles(b, at.shape);
      // What it makes in the loop is not valid after it.
      Tiler inLoop = tiler_;
      const Value terms = tiles.expand(tiles.select(tiles.inside(at.ranges[dim], size), inLoop.get(source, at), none));
      return Values{b.combine(combiner, total.front(), b.reduce(combiner, terms))};
    };
    results.push_back(loopFor(b, trips, TileBuilder(b, rows_.shape).expand(none), addTerms).front());
    tiler_.bindRows(statistic.op, results.back());
  }
  return results;
}

}  // namespace warpsmith::matmul
