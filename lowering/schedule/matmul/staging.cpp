#include "lowering/schedule/matmul/staging.h"

#include "lowering/schedule/matmul/scales.h"
#include "lowering/schedule/matmul/warp_mma.h"
#include "lowering/schedule/matmul/widening.h"
#include "lowering/schedule/matmul/work.h"

namespace warpsmith::matmul {
namespace {

class Loader {
 public:
  Loader(const Context& context, const WorkItem& item)
      : c_(&context), b_(&context.b), item_(item), scales_(context, item) {}

  void fill(Value k, const Stage& stage) {
    loadCodes(item_, k, stage);
    if (scalesInInstruction(c_->problem)) return stageScaleWords(*c_, item_, k, stage);
    scales_.fill(k, stage);
  }

 private:
  Value tokenMap(tile::BufferType buffer, int64_t rows) {
    const fuse::Port& port = *c_->problem.tokens.codes;
    if (!c_->plan.widens) return c_->tensorMap(port, buffer, rows);
    Values strides = {c_->host.i64(2 * c_->problem.k)};
    if (fuse::rankOf(port.value) == 3) strides.push_back(c_->host.mul(strides.front(), c_->host.size(port.value, 1)));
    return c_->tensorMap(c_->space.tokens, port.value, strides, buffer, rows);
  }

  /// Where `k` is in the factor's tensor map.
  Value columnOf(const Factor& factor, Value k) {
    return c_->problem.warpMma ? b_->mul(b_->divUnsigned(k, 32), wordsOfCodes(factor.codeType(), 32)) : k;
  }

  void loadCodes(const WorkItem& item, Value k, const Stage& stage) {
    fuse::Builder& b = *b_;
    const Plan& plan = c_->plan;
    const Problem& problem = c_->problem;
    const bool pairsWeights = plan.multicast == Multicast::Weights;
    const bool pairsTokens = plan.multicast == Multicast::Tokens;
    const Value together = problem.grouping ? b.notEqual(item.together, 0) : b.truth(true);
    const Value weightMap =
        c_->tensorMap(*problem.weights.codes, cast<tile::BufferType>(stage.weights.front().getType()),
                      plan.weights() / (pairsWeights ? 2 : 1));
    for (auto [band, buffer] : llvm::enumerate(stage.weights))
      tile::TmaLoadOp::create(
          b, weightMap,
          Context::coordinates(fuse::rankOf(problem.weights.codes->value), item.group,
                               b.add(item.column, band * problem.bandWidth()), columnOf(problem.weights, k)),
          buffer, pairsWeights ? together : Value(), plan.streaming);
    tile::TmaLoadOp::create(
        b, tokenMap(cast<tile::BufferType>(stage.tokens.getType()), plan.tokens() / (pairsTokens ? 2 : 1)),
        Context::coordinates(fuse::rankOf(problem.tokens.codes->value), item.group, item.row,
                             columnOf(problem.tokens, k)),
        stage.tokens, pairsTokens ? b.truth(true) : Value());
  }

  const Context* c_;
  fuse::Builder* b_;
  WorkItem item_;
  StageScales scales_;
};

}  // namespace

void loadStages(const Context& c, Value loader, Value queue, Value ring) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const Value first = c.firstStep();
  // The turns run on from one tile into the next.
  forEachWorkItem(c, queue, {cursorAt(b, loader), loader}, [&](const WorkItem& item, ValueRange turn) {
    Loader filler(c, item);
    const Values end = loopWhile(
        b, turn, [&](ValueRange now) { return b.less(now[1], plan.steps); },
        [&](ValueRange now) {
          auto acquire = tile::AcquireOp::create(b, tile::buffersOf(ring.getType()), tile::Side::Fill, ring, now[0]);
          filler.fill(b.mul(b.add(first, now[1]), plan.tileK), nameBuffers(c.problem, plan, acquire.getBuffers()));
          tile::ReleaseOp::create(b, tile::Side::Fill, ring, now[0]);
          return Values{advance(b, ring, now[0], plan.loaders), b.add(now[1], plan.loaders)};
        });
    return Values{end[0], b.sub(end[1], plan.steps)};
  });
}

}  // namespace warpsmith::matmul
