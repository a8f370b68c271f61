#include "lowering/schedule/matmul/producers.h"

#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/row_major_scales.h"
#include "lowering/schedule/matmul/tile_scheduler.h"

namespace warpsmith::matmul {
namespace {

/// Fills the stages of one tile.
class TileFill {
 public:
  TileFill(const Context& context, ArrayRef<const Loader*> loaders, const WorkItem& item)
      : c_(&context),
        loaders_(loaders),
        item_(item),
        firstStep_(context.firstStep()),
        fills_(llvm::map_to_vector(loaders, [&](const Loader* loader) { return loader->startTile(context, item); })) {}

  /// The loaders leave the token scales alone if these are given.
  void fillStage(Value cursor, Value step, Value tokenScales = {}) const {
    fuse::Builder& b = c_->b;
    const Value k = b.mul(b.add(firstStep_, step), c_->plan.tileK);
    SmallVector<Loader::Fill> fills = fills_;
    for (auto [fill, loader] : llvm::zip(fills, loaders_))
      if (!fill) fill = loader->startStage(*c_, item_, k);
    Stage stage = nameBuffers(c_->problem, c_->plan,
                              acquire(b, tile::Side::Fill, c_->rings.stages, cursor, c_->factorShare.has_value()));
    const Value scaleBuffer = tokenScales ? std::exchange(stage.tokenScales, {}) : Value();
    for (const Loader::Fill& fill : fills) fill(k, stage);
    if (tokenScales) tile::WriteOp::create(b, tokenScales, scaleBuffer);
    tile::ReleaseOp::create(b, tile::Side::Fill, c_->rings.stages, cursor);
  }

  /// Waits until so many stages are free, and then starts all their loads. Returns the next cursor.
  [[nodiscard]] Value fillTogether(Value cursor, Value step, int64_t count) const {
    fuse::Builder& b = c_->b;
    const Value ring = c_->rings.stages;
    SmallVector<std::pair<Value, Stage>> held;
    for (; std::ssize(held) < count; cursor = advance(b, ring, cursor, 1))
      held.emplace_back(cursor, nameBuffers(c_->problem, c_->plan, acquire(b, tile::Side::Fill, ring, cursor)));
    for (const auto& [at, stage] : held) {
      for (const Loader::Fill& fill : fills_) fill(b.mul(b.add(firstStep_, step), c_->plan.tileK), stage);
      tile::ReleaseOp::create(b, tile::Side::Fill, ring, at);
      step = b.add(step, 1);
    }
    return cursor;
  }

 private:
  const Context* c_;
  ArrayRef<const Loader*> loaders_;
  WorkItem item_;
  Value firstStep_;
  SmallVector<Loader::Fill> fills_;
};

/// For the producer of the weights alone. Returns the next cursor.
Value produceInBursts(const Context& c, const TileFill& tile, Value cursor) {
  fuse::Builder& b = c.b;
  const int64_t burst = c.plan.burst, whole = c.plan.steps / burst;
  const Values end = rolledLoop(b, whole, cursor, [&](Value index, ValueRange now) {
    return Values{tile.fillTogether(now[0], b.mul(index, burst), burst)};
  });
  return tile.fillTogether(end[0], b.i32(whole * burst), c.plan.steps % burst);
}

/// `turn` is the cursor of a producer's next stage, and that stage's number in the tile. It runs on into the next tile.
Values produceTile(const Context& c, ArrayRef<const Loader*> loaders, WorkItem item, ValueRange turn,
                   int64_t producers) {
  fuse::Builder& b = c.b;
  if (c.plan.burst > 1 && llvm::hasSingleElement(loaders) && loaders.front() == &tmaWeights())
    return {produceInBursts(c, TileFill(c, loaders, item), turn[0]), turn[1]};
  const Value statistics = c.rings.statistics;
  if (statistics) item.statistics = acquire(b, tile::Side::Drain, statistics, item.cursor, /*shared=*/true);
  const TileFill tile(c, loaders, item);
  const Values end = loopWhile(
      b, turn, [&](ValueRange now) { return b.less(now[1], c.plan.steps); },
      [&](ValueRange now) {
        tile.fillStage(now[0], now[1]);
        return Values{advance(b, c.rings.stages, now[0], producers), b.add(now[1], producers)};
      });
  if (statistics) tile::ReleaseOp::create(b, tile::Side::Drain, statistics, item.cursor);
  return {end[0], b.sub(end[1], c.plan.steps)};
}

void produceAlone(const Context& c, ArrayRef<const Loader*> loaders, const RowMajorScales& scales) {
  forEachWorkItem(c, cursorAt(c.b, 0), [&](const WorkItem& item, ValueRange start) {
    const TileFill tile(c, loaders, item);
    return Values{scales.fillTile(item, start.front(), [&](Value cursor, Value step, Value own) {
      tile.fillStage(cursor, step, own);
      return advance(c.b, c.rings.stages, cursor, 1);
    })};
  });
}

}  // namespace

void produce(const Context& whole, const Handover& handover, ArrayRef<const Loader*> loaders, Value producer,
             int64_t producers) {
  fuse::Builder& b = whole.b;
  const bool loadsOnlyWeights = llvm::all_of(loaders, std::mem_fn(&Loader::readsWeightsAlone));
  const auto inTurns = [&] {
    forEachWorkItem(whole, {cursorAt(b, producer), producer, b.i32(0)}, [&](const WorkItem& item, ValueRange state) {
      const Value doneGroups = loadsOnlyWeights ? state.back() : handover.awaitTokens(item, state.back());
      Values next = whole.withPlanOf(
          item, [&](const Context& c) { return produceTile(c, loaders, item, state.drop_back(), producers); });
      next.push_back(doneGroups);
      return next;
    });
  };
  handover.startProducers(loadsOnlyWeights);
  const std::optional<RowMajorScales> scales =
      loadsOnlyWeights || whole.rings.queue ? std::nullopt : RowMajorScales::of(whole);
  if (!scales) return inTurns();
  emitIf(b, b.bitXor(scales->applies(), 1), inTurns,
         [&] { emitIf(b, b.equal(producer, 0), [&] { produceAlone(whole, loaders, *scales); }); });
}

void produceShares(Context c, const Handover& handover, ArrayRef<const Loader*> loaders, Value producer) {
  for (const int64_t share : llvm::seq(c.plan.factorShares)) {
    c.factorShare = share;
    emitIf(c.b, c.b.equal(producer, share), [&] { produce(c, handover, loaders, c.b.i32(0), 1); });
  }
}

}  // namespace warpsmith::matmul
