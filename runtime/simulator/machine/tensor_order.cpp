#include "runtime/simulator/machine/tensor_order.h"

#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {
namespace {

using Kind = Effect::Kind;

/// Loads, stores and stores to shared memory, each with its fenced twin.
constexpr uint32_t kSequencesOfWarp = 6;

std::string describe(const Effect& effect) {
  constexpr const char* kNames[] = {"",           "tcgen05.ld",      "tcgen05.st", "tcgen05.mma",
                                    "tcgen05.cp", "tcgen05.dealloc", "store",      "asynchronous copy"};
  return text("the ", kNames[static_cast<int>(effect.kind)], " at line ", effect.line, " (warp ", effect.warp,
              " of rank ", effect.rank, ")");
}

}  // namespace

TensorOrder::TensorOrder(Warp& warp) : warp_(warp), firstSequence_(warp.block.cluster.newSequences(kSequencesOfWarp)) {}

bool TensorOrder::enforces(Rule rule) const { return warp_.block.machine.rules.enforces(rule); }

Effect TensorOrder::effect(Kind kind, Event event) const {
  // A cp.async may land when its warp has run past the last instruction.
  const std::vector<Instruction>& code = warp_.block.grid.launch->kernel->code;
  return {kind, static_cast<uint8_t>(warp_.block.rank), static_cast<uint8_t>(warp_.index),
          code[std::min<size_t>(warp_.pc(), code.size() - 1)].line, event};
}

uint32_t TensorOrder::sequenceOf(Kind kind) const {
  return firstSequence_ + (kind == Kind::Load ? 0 : kind == Kind::Store ? 2 : 4);
}

TensorOrder::Queue& TensorOrder::queueOf(int lane) {
  const auto [entry, fresh] = queues_.try_emplace(lane);
  if (fresh) entry->second.sequence = warp_.block.cluster.newSequences(2);
  return entry->second;
}

TensorOrder::Queue& TensorOrder::queueOf(const Effect& own) {
  return std::ranges::find(queues_, own.event.sequence, [](const auto& entry) { return entry.second.sequence; })
      ->second;
}

bool TensorOrder::isOwn(const Effect& effect) const {
  return effect.rank == warp_.block.rank && effect.warp == warp_.index;
}

Effect TensorOrder::issue(Kind kind) {
  const uint32_t sequence = sequenceOf(kind);
  if (kind == Kind::Load) return effect(kind, {sequence, ++loads_});
  if (kind == Kind::Store) return effect(kind, {sequence, ++stores_});
  if (kind == Kind::Free) return effect(kind, {});
  const Event event{sequence, known.countOf(sequence) + 1};
  known.add(event);
  return effect(kind, event);
}

Effect TensorOrder::issueOnTensorCore(Kind kind, int lane, uint32_t pipeline) {
  Queue& queue = queueOf(lane);
  Effect issued = effect(kind, {queue.sequence, ++queue.issued});
  issued.pipeline = pipeline;
  return issued;
}

Effect TensorOrder::issueBulkCopy() const { return effect(Kind::BulkCopy, {0, UINT32_MAX}); }

void TensorOrder::wait(Kind kind) { known.add({sequenceOf(kind), kind == Kind::Load ? loads_ : stores_}); }

void TensorOrder::fenceBeforeSync() {
  for (const uint32_t sequence : {sequenceOf(Kind::Load), sequenceOf(Kind::Store)}) {
    known.add({sequence + 1, known.countOf(sequence)});
  }
  for (auto& [lane, queue] : queues_) {
    queue.fenced = queue.issued;
    known.add({queue.sequence + 1, queue.issued});
  }
}

void TensorOrder::fenceAfterSync() {
  ordered_ = known;
  for (auto& [lane, queue] : queues_) queue.fenced = queue.issued;
}

void TensorOrder::fenceProxy() {
  for (const Warp& writer : warp_.block.warps) {
    const uint32_t sequence = writer.order.sequenceOf(Kind::SharedStore);
    known.add({sequence + 1, known.countOf(sequence)});
  }
}

void TensorOrder::commit(int lane, std::function<void(const VectorClock&)> arrive) {
  fenceBeforeSync();
  Queue& queue = queueOf(lane);
  VectorClock completed = known;
  completed.join(queue.follows);
  completed.add({queue.sequence, queue.issued});
  queue.commits.emplace_back([completed = std::move(completed), arrive = std::move(arrive)] { arrive(completed); });
  warp_.block.machine.defer(warp_, [&commits = queue.commits] {
    commits.front()();
    commits.pop_front();
  });
}

void TensorOrder::requireOrdered(const Effect& earlier, const Effect& later) {
  switch (earlier.kind) {
    case Kind::Mma:
    case Kind::Copy: return requireAfterTensorCore(earlier, later);
    case Kind::Load:
    case Kind::Store: return requireAfterLoadOrStore(earlier, later);
    case Kind::SharedStore:
    case Kind::BulkCopy: return requireOperandWritten(earlier);
    case Kind::None:
    case Kind::Free: return;
  }
}

void TensorOrder::requireFencedAfter(const Effect& earlier, Event event, Rule rule) const {
  if (ordered_.covers(event) || !enforces(rule)) return;
  Rules::broken(rule, "no tcgen05.fence::after_thread_sync has followed the wait for ", describe(earlier));
}

void TensorOrder::requireAfterTensorCore(const Effect& earlier, const Effect& later) {
  if (later.onTensorCore() && earlier.event.sequence == later.event.sequence) {
    if (earlier.event.count == later.event.count) misuse("it also holds one of the instruction's operands");
    if (later.kind == Kind::Mma && (earlier.kind == Kind::Copy || earlier.pipeline == later.pipeline)) return;
    if (queueOf(later).fenced >= earlier.event.count || !enforces(Rule::IssueOrder)) return;
    Rules::broken(Rule::IssueOrder, "it may overtake ", describe(earlier),
                  ": the two form no pipeline, and no tcgen05.commit or tcgen05.fence lies between them");
  }
  const Event needed = later.onTensorCore() ? earlier.fenced() : earlier.event;
  if (!known.covers(needed)) {
    misuse(describe(earlier), " may still be running: this warp has not waited for a tcgen05.commit that follows it");
  }
  if (later.isAsynchronousTcgen05()) requireFencedAfter(earlier, needed, Rule::FenceAfter);
  if (later.onTensorCore()) queueOf(later).follows.add(earlier.event);
}

void TensorOrder::requireAfterLoadOrStore(const Effect& earlier, const Effect& later) const {
  if (!known.covers(earlier.event)) {
    misuse(describe(earlier), " may still be running: no tcgen05.wait::", earlier.kind == Kind::Load ? "ld" : "st",
           isOwn(earlier) ? " has followed it" : " has followed it, or no barrier leads from that wait to here");
  }
  if (isOwn(earlier)) return;
  if (!known.covers(earlier.fenced()) && enforces(Rule::FenceBefore)) {
    Rules::broken(Rule::FenceBefore, "no tcgen05.fence::before_thread_sync lies between the wait for ",
                  describe(earlier), " and that warp's arrival");
  }
  if (later.isAsynchronousTcgen05()) requireFencedAfter(earlier, earlier.event, Rule::FenceAfter);
}

void TensorOrder::requireOperandWritten(const Effect& earlier) const {
  if (!known.covers(earlier.event)) misuse("this warp has not waited for ", describe(earlier), ", which writes it");
  if (earlier.kind == Kind::SharedStore) {
    if (!known.covers(earlier.fenced())) misuse("no fence.proxy.async has followed ", describe(earlier));
    if (isOwn(earlier)) return;
  }
  requireFencedAfter(earlier, earlier.event, Rule::FenceAfterOperands);
}

void OperandHistory::read(uint32_t offset, TensorOrder& order, const Effect& effect) {
  Chunk& chunk = chunks_[offset / kChunk];
  try {
    order.requireOrdered(chunk.write, effect);
  } catch (const Fault& fault) {
    misuse("it reads shared memory at offset ", offset - kSharedBase, ", but ", fault.message);
  }
  chunk.read = effect;
}

void OperandHistory::write(uint32_t offset, TensorOrder& order, const Effect& effect) {
  Chunk& chunk = chunks_[offset / kChunk];
  try {
    order.requireOrdered(chunk.read, effect);
  } catch (const Fault& fault) {
    misuse("it overwrites shared memory at offset ", offset - kSharedBase, ", but ", fault.message);
  }
  chunk.write = effect;
}

}  // namespace warpsmith::sim
