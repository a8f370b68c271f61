#include "lowering/tiling/stage_progress.h"

#include "dialects/tile/pipeline_ops.h"
#include "lowering/control_flow.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/seeds.h"

namespace warpsmith {
namespace {

using enum tile::Axis;

// The first cache line has the number of blocks that report, or 0; and what a lead has read last.
constexpr int64_t kCountWord = 0;
constexpr int64_t kSummaryWord = 1;
constexpr int64_t kFirstBlockWord = 32;
constexpr int64_t kMostBlocks = StageInfo::kProgressWords - kFirstBlockWord;
constexpr int64_t kPollNanoseconds = 1000;
constexpr int64_t kAttemptsOnSummary = 32;

const fuse::Port* portOf(const ProgramBuilder& program, StringAttr StageInfo::* role) {
  const std::optional<StageInfo> stage = StageInfo::of(program.kernel());
  const StringAttr name = stage ? (*stage).*role : nullptr;
  return name ? fuse::findPort(program.ports(), name) : nullptr;
}

}  // namespace

const fuse::Port* StageProgress::ownPort(const ProgramBuilder& program) { return portOf(program, &StageInfo::reports); }
const fuse::Port* StageProgress::earlierPort(const ProgramBuilder& program) {
  return portOf(program, &StageInfo::awaits);
}

Value StageProgress::hasRoom() { return device_->lessEqual(blockCount(*device_), kMostBlocks); }

Value StageProgress::load(int64_t index) {
  return access_.load(*device_, *port_, {.subscripts = {{.origin = index}}, .access = tile::Access::Relaxed});
}

void StageProgress::store(fuse::Operand index, Value word) {
  const Subscript at{.index = device_->zeroExtend(device_->as(index, device_->getI32Type()), device_->getI64Type())};
  access_.store(*device_, *port_, {.subscripts = {at}, .access = tile::Access::Relaxed}, word);
}

void StageProgress::start(Value isReporting) {
  fuse::Builder& b = *device_;
  emitIf(b, b.equal(blockIndex(b), 0), [&] {
    store(kCountWord, b.select(isReporting, blockCount(b), 0));
    store(kSummaryWord, b.select(isReporting, b.i32(0), -1));
  });
  emitIf(b, isReporting, [&] { store(b.add(blockIndex(b), kFirstBlockWord), b.i32(0)); });
}

void StageProgress::report(Value position) {
  tile::FenceOp::create(*device_);
  store(device_->add(blockIndex(*device_), kFirstBlockWord), position);
}

Value StageProgress::readBlocks() {
  fuse::Builder& b = *device_;
  const tile::Layout layout({{Register, 4, 0}, {Lane, tile::kLanes, 0}, {Register, kMostBlocks / tile::kLanes / 4, 0}});
  const Value count = load(kCountWord);
  const Window all{.shape = {kMostBlocks},
                   .subscripts = {{.tileDim = 0, .origin = kFirstBlockWord}},
                   .access = tile::Access::Relaxed};
  const Value words = layOut(b, access_.load(b, *port_, all), layout);
  const Value positions = b.select(b.less(b.iota({kMostBlocks}, 0, b.getI32Type()), count), words, kEnd);
  const Value least = tile::ExtremeOp::create(b, b.getI32Type(), fuse::Combiner::Min, layOut(b, positions, layout));
  return b.select(b.equal(count, 0), -1, least);
}

Value StageProgress::await(Value position, int64_t attempts, Value isLead) {
  fuse::Builder& b = *device_;
  const auto look = [&](Value attempt) {
    if (!isLead) return readBlocks();
    // A slow lead can overwrite a newer summary, so the others read the blocks' words now and then.
    const Value readsBlocks = b.bitOr(isLead, b.equal(b.remUnsigned(attempt, kAttemptsOnSummary), 0));
    return branch(
               b, readsBlocks, [&] { return Values{readBlocks()}; }, [&] { return Values{load(kSummaryWord)}; })
        .front();
  };
  const Value reached = doWhile(b, {position, b.i32(1)}, [&](ValueRange before) {
                          const Value now = look(before[1]);
                          const Value again =
                              b.both(b.lessUnsigned(now, b.add(position, 1)), b.less(before[1], attempts));
                          emitIf(b, again, [&] { tile::SleepOp::create(b, kPollNanoseconds); });
                          return Values{again, now, b.add(before[1], 1)};
                        }).front();
  const auto acquire = [&] {
    tile::FenceOp::create(b);
    if (isLead) emitIf(b, isLead, [&] { store(kSummaryWord, reached); });
  };
  const Value isThere = b.less(position, reached);
  emitIf(b, isThere, acquire, [&] { tile::WaitForPredecessorOp::create(b); });
  return b.select(isThere, reached, kEnd);
}

}  // namespace warpsmith
