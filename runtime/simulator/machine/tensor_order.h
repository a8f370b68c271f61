// The memory consistency model of tcgen05: whether one access is ordered after another. See docs/simulator.md.
//
// Data moves when an instruction is issued. No kernel can tell, since an access that is not ordered after every
// conflicting one is a fault, whatever the timing.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "runtime/simulator/machine/rules.h"
#include "runtime/simulator/machine/vector_clock.h"

namespace warpsmith::sim {

class Warp;

/// One instruction's access, as the memory that it touched remembers it.
struct Effect {
  enum class Kind : uint8_t { None, Load, Store, Mma, Copy, Free, SharedStore, BulkCopy };

  Kind kind = Kind::None;
  uint8_t rank = 0, warp = 0;
  uint32_t line = 0;
  /// Its completion. The next sequence counts those of the same events that a fence has followed.
  Event event;
  /// MMAs with the same value here have the same accumulator and shape, and so form a pipeline.
  uint32_t pipeline = 0;

  Event fenced() const { return {event.sequence + 1, event.count}; }
  bool onTensorCore() const { return kind == Kind::Mma || kind == Kind::Copy; }
  bool isAsynchronousTcgen05() const { return onTensorCore() || kind == Kind::Load || kind == Kind::Store; }
};

/// What a warp knows to have completed. Its lanes share that, but each has its own queue of MMAs and copies.
class TensorOrder {
 public:
  explicit TensorOrder(Warp& warp);

  // These number an access of the instruction that the warp is at.

  Effect issue(Effect::Kind kind);
  Effect issueOnTensorCore(Effect::Kind kind, int lane, uint32_t pipeline = 0);
  /// It has no event until it lands.
  Effect issueBulkCopy() const;

  /// tcgen05.wait, for Load or Store.
  void wait(Effect::Kind kind);
  void fenceBeforeSync();
  void fenceAfterSync();
  /// Covers the stores to this block's shared memory that the warp knows of, whoever made them.
  void fenceProxy();
  /// Later calls `arrive` with what its waiters learn. The commits of one thread arrive in order.
  void commit(int lane, std::function<void(const VectorClock&)> arrive);

  /// Faults unless `later`, which this warp has just issued, is ordered after `earlier`.
  void requireOrdered(const Effect& earlier, const Effect& later);

  /// Barriers read it and add to it.
  VectorClock known;

 private:
  struct Queue {
    uint32_t sequence = 0;
    uint32_t issued = 0;
    /// How many had been issued at the last fence or commit.
    uint32_t fenced = 0;
    /// Other threads' MMAs and copies that come earlier in a pipeline, and so complete no later.
    VectorClock follows;
    std::deque<std::function<void()>> commits;
  };

  bool enforces(Rule rule) const;
  Effect effect(Effect::Kind kind, Event event) const;
  uint32_t sequenceOf(Effect::Kind kind) const;
  Queue& queueOf(int lane);
  Queue& queueOf(const Effect& own);
  bool isOwn(const Effect& effect) const;
  void requireAfterTensorCore(const Effect& earlier, const Effect& later);
  void requireAfterLoadOrStore(const Effect& earlier, const Effect& later) const;
  void requireOperandWritten(const Effect& earlier) const;
  void requireFencedAfter(const Effect& earlier, Event event, Rule rule) const;

  Warp& warp_;
  uint32_t firstSequence_;
  uint32_t loads_ = 0, stores_ = 0;
  /// `known` at the last tcgen05.fence::after_thread_sync.
  VectorClock ordered_;
  std::map<int, Queue> queues_;
};

/// For each 16 bytes of a block's shared memory, the last write and the last read by a tensor core.
class OperandHistory {
 public:
  /// With 0 nothing is tracked.
  explicit OperandHistory(uint32_t bytes) : chunks_((bytes + kChunk - 1) / kChunk) {}

  bool tracks() const { return !chunks_.empty(); }

  // `offset` is within bounds.

  void read(uint32_t offset, TensorOrder& order, const Effect& effect);
  void write(uint32_t offset, TensorOrder& order, const Effect& effect);
  /// A bulk copy has landed, which `phase` of its mbarrier will tell.
  void land(uint32_t offset, Event phase) { chunks_[offset / kChunk].write.event = phase; }

 private:
  static constexpr uint32_t kChunk = 16;

  struct Chunk {
    Effect write, read;
  };

  std::vector<Chunk> chunks_;
};

}  // namespace warpsmith::sim
