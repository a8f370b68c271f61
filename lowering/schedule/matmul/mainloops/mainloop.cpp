#include "lowering/schedule/matmul/mainloops/mainloop.h"

#include "lowering/schedule/matmul/mainloops/paired_bands.h"
#include "lowering/schedule/matmul/warp_specialisation.h"

namespace warpsmith::matmul {
namespace {

/// The registers of a band's passes, in their order, as tokens by weights.
RankedTensorType bandType(const Context& c) {
  const Plan& plan = c.plan;
  const int64_t rows = plan.swapped ? plan.weights() : plan.tokens();
  const int64_t columns = plan.swapped ? plan.tokens() : plan.weights();
  SmallVector<tile::Factor> factors(plan.atom.getAccumulatorLayout(plan.warpgroups, columns).factors());
  factors.push_back({tile::Axis::Register, rows / plan.passM(), 0});
  if (plan.swapped)
    for (tile::Factor& factor : factors) factor.dim = 1 - factor.dim;
  return tile::withLayout(RankedTensorType::get({plan.tokens(), plan.weights()}, c.b.getF32Type()),
                          tile::Layout(factors));
}

}  // namespace

double fp8Clocks(const Problem& problem, const Plan& plan) {
  return real(plan.tileM * plan.tileN * kLongestSum) / problem.target.card.rates->fp8Multiplies;
}

double wideningClocks(const Problem& problem, int64_t bytes) {
  constexpr double kExtraLaunchClocks = 8000;
  const Card& card = problem.target.card;
  return kExtraLaunchClocks + real(bytes) / real(card.sms) / card.rates->dramBytes;
}

LogicalResult Mainloop::addLaunches(ProgramBuilder& host, const Problem& problem, const Plan& plan) const {
  return addProductLaunch(host, problem, plan);
}

SmallVector<Pass> passesOf(const Plan& plan) {
  SmallVector<Pass> passes;
  for (int64_t band = 0; band < (plan.pairsBands() ? 1 : plan.bands); ++band)
    for (int64_t m = 0; m < (plan.swapped ? plan.weights() : plan.tokens()); m += plan.passM())
      for (int64_t n = 0; n < (plan.swapped ? plan.tokens() : plan.weights()); n += plan.passN)
        passes.push_back({band, m, n});
  return passes;
}

RankedTensorType passType(const Context& c) {
  return tile::withLayout(RankedTensorType::get({c.plan.passM(), c.plan.passN}, c.b.getF32Type()),
                          c.plan.atom.getAccumulatorLayout(c.plan.warpgroups, c.plan.passN));
}

Value readScales(const Context& c, Value buffer, const ScaleGrid& grid, tile::MmaSide side, const Pass& pass, int64_t k,
                 Value shift) {
  const RankedTensorType type = passType(c);
  const int64_t dim = side == tile::MmaSide::A ? 0 : 1;
  const Type element = cast<tile::BufferType>(buffer.getType()).getContents().getElementType();
  const Type line = tile::withLayout(RankedTensorType::get({type.getDimSize(dim)}, element),
                                     c.plan.atom.getAccumulatorLayout(c.plan.warpgroups, c.plan.passN).keep(dim));
  const Value scales =
      tile::ReadOp::create(c.b, line, buffer, shift, /*down=*/Value(), ArrayRef<int64_t>{dim == 0 ? pass.m : pass.n, k},
                           ArrayRef<int64_t>{grid.rows, grid.depth});
  const Value typed = element.isInteger() ? c.b.bitcast(scales, c.b.getType<Float8E8M0FNUType>()) : scales;
  return fuse::BroadcastOp::create(c.b, type, scalesAsF32(c.b, typed), ArrayRef(dim));
}

Values drainStages(const Context& c, Value cursor, const LoopStyle& style, StepRule rule) {
  fuse::Builder& b = c.b;
  const Value ring = c.rings.stages;
  Values state(style.tiles, b.as(0.0, passType(c)));
  if (style.carriesFlag) state.push_back(b.truth(false));
  state.append({cursor, b.truth(false)});
  const auto addStage = [&](Value step, ValueRange now) {
    Values next(now);
    Value ready = next.pop_back_val();
    const Value at = next.pop_back_val();
    auto acquire = tile::AcquireOp::create(b, tile::buffersOf(ring.getType()), tile::Side::Drain, ring, at,
                                           style.probes ? ready : Value());
    rule(step, nameBuffers(c.problem, c.plan, acquire.getBuffers()), next,
         [&] { tile::ReleaseOp::create(b, tile::Side::Drain, ring, at); });
    const OpBuilder::InsertionGuard guard(b);
    if (style.probes)
      b.setInsertionPointAfter(
          &*llvm::find_if(llvm::reverse(*b.getBlock()), [](Operation& op) { return tile::startsAsyncMma(&op); }));
    const Value following = advance(b, ring, at, c.plan.slicesK);
    if (style.probes) ready = tile::ProbeOp::create(b, b.getI1Type(), ring, following);
    next.append({following, ready});
    return next;
  };
  const int64_t first = style.peels ? 1 : 0;
  if (style.peels) state = addStage(b.i32(0), state);
  const auto body = [&](Value step, ValueRange now) { return addStage(b.add(step, first), now); };
  const int64_t steps = c.plan.steps / c.plan.slicesK - first;
  state = style.isRolled ? rolledLoop(b, steps, state, body) : loopFor(b, steps, state, body);
  state.pop_back();
  return state;
}

Values addendsOf(const Plan& plan, ArrayRef<Value> totals) {
  return plan.atom.isAsync() && plan.steps == plan.slicesK ? Values(totals.size()) : Values(totals);
}

Values multiplyTile(const Context& c, const WorkItem& item, Value& cursor) {
  Values totals = c.plan.mainloop->multiply(c, item, cursor);
  cursor = totals.pop_back_val();
  if (c.plan.pairsBands()) return separateBands(c, totals);
  const size_t inBand = totals.size() / c.plan.bands;
  return llvm::map_to_vector(llvm::seq<size_t>(c.plan.bands), [&](size_t band) -> Value {
    return tile::ReinterpretOp::create(c.b, bandType(c), ArrayRef(totals).slice(band * inBand, inBand),
                                       ArrayRef<int64_t>{0});
  });
}

}  // namespace warpsmith::matmul
