#include "lowering/schedule/matmul/product.h"

#include "lowering/schedule/matmul/warp_mma.h"
#include "lowering/schedule/matmul/widening.h"

namespace warpsmith::matmul {
namespace {

using tile::Axis;

StepRule stepRuleOf(const Context& c) {
  if (c.problem.warpMma) return warpMmaStep;
  return c.plan.widens ? widenStep : promoteStep;
}

/// The registers of a band's passes, in their order, as tokens by weights.
RankedTensorType bandType(const Context& c) {
  const Plan& plan = c.plan;
  const int64_t rows = plan.swapped ? plan.weights() : plan.tokens();
  const int64_t columns = plan.swapped ? plan.tokens() : plan.weights();
  SmallVector<tile::Factor> factors(tile::accumulatorLayout(plan.warpgroups, columns).factors());
  factors.push_back({Axis::Register, rows / plan.passM(), 0});
  if (plan.swapped)
    for (tile::Factor& factor : factors) factor.dim = 1 - factor.dim;
  return tile::withLayout(RankedTensorType::get({plan.tokens(), plan.weights()}, c.b.getF32Type()),
                          tile::Layout(factors));
}

}  // namespace

SmallVector<Pass> passesOf(const Plan& plan) {
  SmallVector<Pass> passes;
  for (int64_t band = 0; band < plan.bands; ++band)
    for (int64_t m = 0; m < (plan.swapped ? plan.weights() : plan.tokens()); m += plan.passM())
      for (int64_t n = 0; n < (plan.swapped ? plan.tokens() : plan.weights()); n += plan.passN)
        passes.push_back({band, m, n});
  return passes;
}

RankedTensorType passType(const Context& c) {
  return tile::withLayout(RankedTensorType::get({c.plan.passM(), c.plan.passN}, c.b.getF32Type()),
                          tile::accumulatorLayout(c.plan.warpgroups, c.plan.passN));
}

Value readScales(const Context& c, Value buffer, const ScaleGrid& grid, int64_t side, const Pass& pass, int64_t k,
                 Value shift) {
  const RankedTensorType type = passType(c);
  const Type line = tile::withLayout(RankedTensorType::get({type.getDimSize(side)}, type.getElementType()),
                                     tile::accumulatorLayout(c.plan.warpgroups, c.plan.passN).keep(side));
  const Value scales = tile::ReadOp::create(c.b, line, buffer, shift, ArrayRef<int64_t>{side == 0 ? pass.m : pass.n, k},
                                            ArrayRef<int64_t>{grid.rows, grid.depth});
  return fuse::BroadcastOp::create(c.b, type, scales, ArrayRef(side));
}

namespace {

/// Returns the totals of the passes, and then the next cursor. `tileScales` stand in for the stages' weight scales.
Values sumStages(const Context& c, Value ring, Value cursor, ValueRange tileScales = {}) {
  fuse::Builder& b = c.b;
  Values state(c.plan.passes() + (c.plan.defers ? kDeferredTiles : 0), b.as(0.0, passType(c)));
  state.append({cursor, b.truth(false)});
  const auto addStage = [&](Value step, ValueRange now) {
    Values next(now);
    Value ready = next.pop_back_val();
    const Value at = next.pop_back_val();
    auto acquire = tile::AcquireOp::create(b, tile::buffersOf(ring.getType()), tile::Side::Drain, ring, at,
                                           c.plan.probes ? ready : Value());
    Stage stage = nameBuffers(c.problem, c.plan, acquire.getBuffers());
    if (!tileScales.empty()) {
      stage.weightScales = tileScales;
      stage.scaleColumn = b.mul(step, ScaleGrid::ofWeights(c.problem, c.plan).buffer.columns());
    }
    stepRuleOf(c)(c, stage, next, [&] { tile::ReleaseOp::create(b, tile::Side::Drain, ring, at); });
    const OpBuilder::InsertionGuard guard(b);
    // While the last sum runs, a consumer has nothing else to do.
    if (c.plan.probes) b.setInsertionPointAfter(llvm::to_vector(b.getBlock()->getOps<tile::MmaOp>()).back());
    const Value following = advance(b, ring, at, 1);
    if (c.plan.probes) ready = tile::ProbeOp::create(b, b.getI1Type(), ring, following);
    next.append({following, ready});
    return next;
  };
  const int64_t first = c.plan.peels ? 1 : 0;
  if (c.plan.peels) state = addStage(b.i32(0), state);
  Values totals = loopFor(b, c.plan.steps - first, state,
                          [&](Value step, ValueRange now) { return addStage(b.add(step, first), now); });
  totals.pop_back();
  if (!c.plan.defers) return totals;
  return {promoteDeferred(c, totals), totals.back()};
}

/// The same, for a tile whose second half of tokens is empty.
Values sumHalfOfStages(const Context& c, Value ring, Value cursor) {
  Plan plan = c.plan;
  plan.tileN = plan.passN = c.plan.tileN / 2;
  const Context half{c.host, c.problem, plan, c.b, c.space};
  Values totals = sumStages(half, ring, cursor);
  for (Value& total : llvm::drop_end(totals))
    total = tile::ReinterpretOp::create(c.b, passType(c), ValueRange{total, c.b.as(0.0, total.getType())},
                                        ArrayRef<int64_t>{0});
  return totals;
}

ValueRange acquireTileScales(const Context& c, const WorkItem& item) {
  return tile::AcquireOp::create(c.b, tile::buffersOf(c.tileScales.getType()), tile::Side::Drain, c.tileScales,
                                 item.cursor)
      .getBuffers();
}

void applyLastScales(const Context& c, const WorkItem& item, MutableArrayRef<Value> totals) {
  fuse::Builder& b = c.b;
  const ValueRange buffers = acquireTileScales(c, item);
  const ScaleGrid grid = ScaleGrid::ofWeights(c.problem, c.plan);
  for (auto [total, pass] : llvm::zip(totals, passesOf(c.plan)))
    total = b.mul(total, readScales(c, buffers[pass.band], grid, c.plan.swapped ? 0 : 1, pass, 0));
  tile::ReleaseOp::create(b, tile::Side::Drain, c.tileScales, item.cursor);
}

}  // namespace

Values multiplyTile(const Context& c, Value ring, Value& cursor, const WorkItem& item) {
  fuse::Builder& b = c.b;
  const SmallVector<Pass> passes = passesOf(c.plan);
  auto whole = [&] {
    if (!c.plan.stagesTileScales) return sumStages(c, ring, cursor);
    const Values totals = sumStages(c, ring, cursor, acquireTileScales(c, item));
    tile::ReleaseOp::create(b, tile::Side::Drain, c.tileScales, item.cursor);
    return totals;
  };
  const bool halves = c.plan.widens && c.plan.passN > kUsualGroupAlignment && c.plan.passN % 16 == 0;
  Values totals =
      halves ? branch(b, b.less(c.plan.tileN / 2, item.rows), whole, [&] { return sumHalfOfStages(c, ring, cursor); })
             : whole();
  cursor = totals.pop_back_val();

  if (c.problem.scalesWeightsLast()) applyLastScales(c, item, totals);
  const size_t inBand = passes.size() / c.plan.bands;
  return llvm::map_to_vector(llvm::seq<size_t>(c.plan.bands), [&](size_t band) -> Value {
    return tile::ReinterpretOp::create(b, bandType(c), ArrayRef(totals).slice(band * inBand, inBand),
                                       ArrayRef<int64_t>{0});
  });
}

}  // namespace warpsmith::matmul
