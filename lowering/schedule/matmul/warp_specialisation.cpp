#include "lowering/schedule/matmul/warp_specialisation.h"

#include "lowering/schedule/matmul/early_loads.h"
#include "lowering/schedule/matmul/epilogue.h"
#include "lowering/schedule/matmul/handover.h"
#include "lowering/schedule/matmul/issuer.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"
#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/producers.h"
#include "lowering/schedule/matmul/tile_scheduler.h"

namespace warpsmith::matmul {
namespace {

/// Runs `body` with the narrowest of the plan's tiles that holds the item's tokens.
Values withFittingTile(const Context& c, const WorkItem& item, ArrayRef<Plan> narrower,
                       function_ref<Values(const Context&)> body) {
  if (narrower.empty()) return c.withPlanOf(item, body);
  return branch(
      c.b, c.b.less(narrower.front().tokens(), item.rows),
      [&] { return withFittingTile(c, item, narrower.drop_front(), body); },
      [&] { return body(c.with(narrower.front())); });
}

/// Takes and returns the cursors of the stages and of the sums.
Values consumeTile(const Context& c, WorkItem item, ValueRange cursors) {
  Values next(cursors);
  const bool isSplit = c.plan.splitK > 1;
  if (isSplit) tile::InviteOp::create(c.b, c.rings.sums, cursors[1]);
  Values bands = multiplyTile(c, item, next[0]);
  Operation* mainloop = next[0].getDefiningOp();
  if (c.plan.sparesRegisters) {
    tile::PinThreadOp::create(c.b);
    if (item.record) item = readFields(c.b, item);
  }
  if (isSplit) {
    bands = sumOverSplit(c, cursors[1], bands, item);
    next[1] = advance(c.b, c.rings.sums, cursors[1], 1);
  }
  finishTile(c, item, bands);
  hoistColumnLoads(c, mainloop);
  return next;
}

void consumeTogether(const Context& whole, const Handover& handover) {
  const Value start = cursorAt(whole.b, 0);
  const Value firstStage = whole.plan.slicesK == 1 ? start : cursorAt(whole.b, whole.consumer);
  forEachWorkItem(whole, {firstStage, start, whole.b.i32(0)}, [&](const WorkItem& item, ValueRange state) {
    const Value reported = handover.reportUpTo(item, state.back());
    Values next = withFittingTile(whole, item, whole.plan.narrower,
                                  [&](const Context& c) { return consumeTile(c, item, state.drop_back()); });
    next.push_back(reported);
    return next;
  });
  handover.endConsumers();
}

/// Ping-pong: two consumers take alternate tiles. They meet whenever one has drained a tile's stages, so its epilogue
/// overlaps the other's product.
void consumeInTurns(const Context& c, Value consumer) {
  fuse::Builder& b = c.b;
  forEachWorkItem(c, {cursorAt(b, 0), consumer}, [&](const WorkItem& item, ValueRange state) {
    auto work = [&] {
      return withFittingTile(c, item, c.plan.narrower, [&](const Context& fitting) {
        Value cursor = state[0];
        const Values bands = multiplyTile(fitting, item, cursor);
        tile::RoleBarrierOp::create(b);
        finishTile(fitting, item, bands);
        return Values{cursor};
      });
    };
    auto rest = [&] {
      tile::RoleBarrierOp::create(b);
      return Values{advance(b, c.rings.stages, state[0], c.plan.steps)};
    };
    return Values{branch(b, b.equal(state[1], 0), work, rest).front(), b.bitXor(state[1], 1)};
  });
}

tile::RoleOp addRole(fuse::Builder& b, int64_t count, int64_t threads, function_ref<void(Value)> body) {
  auto role = tile::RoleOp::create(b, count, threads);
  const OpBuilder::InsertionGuard guard(b);
  body(b.createBlock(&role.getBodyRegion(), {}, b.getI32Type(), b.getLoc())->getArgument(0));
  return role;
}

/// For the tiles of a role that nothing else lays out.
void setSpread(Builder b, tile::RoleOp role, int64_t rowThreads, int64_t width) {
  role->setDiscardableAttr("row_threads", b.getI64IntegerAttr(rowThreads));
  role->setDiscardableAttr("run", b.getI64IntegerAttr(width));
}

void writeBlock(Context c, const LaunchOptions& options) {
  const auto onlyIf = options.onlyIf;
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const bool isQueued = c.problem.grouping || onlyIf;
  for (const RingDeclaration& ring : ringsOf(c.problem, plan))
    if (isQueued || ring.name != &Rings::queue) c.rings.*ring.name = tile::RingOp::create(b, ring.type);
  const auto registers =
      plan.consumerRegisters == 0 ? nullptr : b.getDenseI64ArrayAttr({plan.consumerRegisters, plan.otherRegisters});
  b.createBlock(&tile::RolesOp::create(b, registers, plan.isPaired()).getBodyRegion());
  const Handover handover(c, options);
  addRole(b, plan.consumers(), plan.consumerThreads(), [&](Value consumer) {
    handover.startConsumers();
    c.consumer = consumer;
    plan.pingpong ? consumeInTurns(c, consumer) : consumeTogether(c, handover);
  });
  SmallVector<const Loader*, 4> others = plan.loaders;
  const auto take = [&](function_ref<bool(const Loader*)> isWanted) {
    const SmallVector<const Loader*> own = llvm::filter_to_vector<6>(others, isWanted);
    llvm::erase_if(others, isWanted);
    return own;
  };
  const auto addProducers = [&](int64_t count, ArrayRef<const Loader*> own) {
    return addRole(b, count, tile::kLanes, [&](Value producer) { produce(c, handover, own, producer, count); });
  };
  if (plan.hasWeightProducer)
    addProducers(1, take([](const Loader* loader) { return loader->readsWeightsAlone() && !loader->stagesFactors(); }));
  const auto takeFactors = [&] { return take(std::mem_fn(&Loader::stagesFactors)); };
  if (plan.factorShares > 1)
    addRole(b, plan.factorShares, tile::kLanes,
            [&](Value producer) { produceShares(c, handover, takeFactors(), producer); });
  else if (plan.factorProducers > 0)
    addProducers(plan.factorProducers, takeFactors());
  const tile::RoleOp producers = addProducers(plan.commonProducers(), others);
  if (plan.hasIssuer()) addRole(b, 1, tile::kLanes, [&](Value /*number*/) { issueTiles(c); });
  const tile::RoleOp scheduler = addRole(b, 1, tile::kLanes, [&](Value /*number*/) {
    if (plan.prefetch != 0) prefetchLikelyTile(c);
    handover.startScheduler();
    scheduleTiles(c, onlyIf, [&] { handover.endScheduler(); });
  });
  const Spread spread = prologueSpread(c.problem, plan);
  if (!c.problem.tokens.isPlain() || !c.problem.weights.isPlain())
    setSpread(b, producers, spread.rowThreads, spread.run);
  if (c.rings.statistics) setSpread(b, scheduler, tile::kLanes, spread.run);
}

}  // namespace

LogicalResult addProductLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan,
                               const LaunchOptions& options) {
  const Value blocks = host.mul(countClusters(host, problem, plan), plan.cluster());
  FailureOr<tile::KernelOp> entry = host.addLaunch({{blocks}, plan.threads(), plan.cluster()}, [&](fuse::Builder& b) {
    writeBlock({host, problem, plan, b, options.workspace ? options.workspace(host) : Values()}, options);
    return success();
  });
  if (failed(entry)) return failure();
  entry->setMinBlocks(plan.blocksPerSm);
  if (plan.slabTiles != 0) entry->setMaxRegisters(plan.evenRegisters());
  return entry;
}

}  // namespace warpsmith::matmul
