#include "lowering/schedule/matmul/handover.h"

#include "lowering/schedule/matmul/tile_scheduler.h"
#include "lowering/tiling/stage_progress.h"

namespace warpsmith::matmul {
namespace {

/// A group that takes longer is in the last wave.
constexpr int64_t kAttempts = 32;

}  // namespace

Handover::Handover(const Context& context, const LaunchOptions& options)
    : c_(&context),
      startsEarly_(!options.onlyIf && (options.followsOwnLaunch ||
                                       (context.plan.hasWeightProducer && context.problem.hasConstantWeights()))),
      progress_(options.followsOwnLaunch ? nullptr : context.problem.ownProgress) {}

void Handover::waitIf(bool isNeeded) const {
  if (!isNeeded || c_->plan.awaits) return;
  tile::WaitForPredecessorOp::create(c_->b);
  if (!progress_) tile::StartSuccessorOp::create(c_->b);
}

/// The blocks of a single wave end together, so the PDL wait is the sooner.
Value Handover::isReporting() const {
  const Context& c = *c_;
  if (!c.plan.reports) return c.b.truth(false);
  const Value hasWaves = c.host.select(mayTakeSeveralWaves(c.host, c.problem, c.plan), c.host.i32(1), 0);
  return c.b.both(c.b.notEqual(hasWaves, 0), StageProgress(c.host, c.b, *progress_).hasRoom());
}

/// They have nothing else to do until the first stage arrives.
void Handover::startConsumers() const {
  if (!progress_ || c_->plan.awaits) return;
  tile::WaitForPredecessorOp::create(c_->b);
  StageProgress(c_->host, c_->b, *progress_).start(isReporting());
  tile::FenceOp::create(c_->b);
  // Any warp's trigger counts for the block, and only the first has fenced.
  tile::BarrierOp::create(c_->b, /*warp=*/false);
  tile::StartSuccessorOp::create(c_->b);
}

void Handover::startProducers(bool loadsOnlyWeights) const {
  const bool isQueued = static_cast<bool>(c_->rings.queue);
  waitIf(loadsOnlyWeights ? !startsEarly_ && !isQueued : startsEarly_ || !isQueued);
}

void Handover::startScheduler() const {
  waitIf(!startsEarly_);
  if (progress_ && c_->plan.awaits) StageProgress(c_->host, c_->b, *progress_).start(isReporting());
}

/// Where the other roles await groups, this is the one that can afford to wait for all of them.
void Handover::endScheduler() const {
  if (!c_->plan.awaits) return;
  if (progress_) tile::FenceOp::create(c_->b);
  tile::WaitForPredecessorOp::create(c_->b);
  tile::StartSuccessorOp::create(c_->b);
}

Value Handover::awaitTokens(const WorkItem& item, Value doneGroups) const {
  if (!c_->plan.awaits) return doneGroups;
  return when(
             c_->b, c_->b.lessEqual(doneGroups, item.group), doneGroups,
             [&] {
               return Values{StageProgress(c_->host, c_->b, *c_->problem.earlierProgress).await(item.group, kAttempts)};
             })
      .front();
}

Value Handover::reportUpTo(const WorkItem& item, Value reported) const {
  if (!c_->plan.reports) return reported;
  fuse::Builder& b = c_->b;
  const int64_t slab = c_->plan.slabTiles * c_->plan.weights();
  const Value position = slab == 0 ? item.group : b.sub(item.column, b.remUnsigned(item.column, slab));
  emitIf(b, b.both(isReporting(), b.less(reported, position)),
         [&] { StageProgress(c_->host, b, *progress_).report(position); });
  return position;
}

void Handover::endConsumers() const {
  emitIf(c_->b, isReporting(),
         [&] { StageProgress(c_->host, c_->b, *progress_).report(c_->b.i32(StageProgress::kEnd)); });
}

}  // namespace warpsmith::matmul
