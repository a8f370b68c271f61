// Thirty-two threads: their registers, and the paths into which they have diverged.
#pragma once

#include "runtime/simulator/machine/scoreboard.h"
#include "runtime/simulator/machine/tensor_order.h"
#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

struct Block;

/// Lanes that meet, possibly at different instructions, and then leave one path at a time.
struct Meeting {
  Mask arrived = 0;
  Mask released = 0;

  void arrive(Mask lanes) { arrived |= lanes & ~released; }
  void release(Mask lanes) {
    released |= arrived & lanes;
    arrived &= ~lanes;
  }
  /// Lets the released among `lanes` go, and returns the others.
  Mask leave(Mask lanes) {
    const Mask waiting = lanes & ~released;
    released &= ~lanes;
    return waiting;
  }
};

/// Copies that each thread commits in groups. One completes only when its thread waits for it.
struct CopyGroups {
  struct Copy {
    int lane;
    uint32_t group;
    /// How many were added before it.
    uint64_t number;
    /// Run by a wait for the source alone, and always before `complete`. May be null.
    std::function<void()> readSource;
    std::function<void()> complete;
  };

  std::vector<Copy> pending;
  Lanes<uint32_t> committed{};
  uint64_t added = 0;

  void add(int lane, std::function<void()> readSource, std::function<void()> complete);
  void commit(Mask lanes);
  /// Finishes all but the latest `newest` committed groups of each lane.
  void wait(Mask lanes, uint64_t newest, bool sourceOnly);
};

class Warp {
 public:
  struct Slice {
    uint64_t instructions = 0;
    /// It ended where it began: blocked, or once around a polling loop.
    bool stalled = false;
    /// It went around a loop that polls nothing.
    bool computed = false;
  };

  Warp(Block& block, uint32_t index, Mask threads);

  /// Runs until every path has to wait, or for about `quantum` instructions.
  Slice run(uint64_t quantum);
  /// Where its paths stand, for a deadlock report.
  std::vector<uint32_t> positions() const;
  uint32_t pc() const { return pc_; }
  std::string describe() const;

  /// A narrow register.
  Lanes<uint32_t>& operator[](Register slot) { return narrow_[slot.index]; }
  /// `T` is uint32_t for a narrow register and uint64_t for a wide one.
  template <class T>
  Lanes<T>& lanes(Register slot) {
    if constexpr (sizeof(T) == 8) {
      return wide_[slot.index];
    } else {
      return narrow_[slot.index];
    }
  }
  template <class T>
  void write(Register slot, const Lanes<T>& values, Mask mask) {
    if (mask == kAllLanes) {
      lanes<T>(slot) = values;
    } else {
      blend(lanes<T>(slot), values, mask);
    }
  }

  // These take a register of either width.

  uint64_t get(Register slot, int lane) const {
    return slot.wide ? wide_[slot.index][lane] : narrow_[slot.index][lane];
  }
  void set(Register slot, int lane, uint64_t value) {
    if (slot.wide) {
      wide_[slot.index][lane] = value;
    } else {
      narrow_[slot.index][lane] = static_cast<uint32_t>(value);
    }
  }
  void fill(Register slot, uint64_t value, Mask mask);
  uint64_t get(const Address& address, int lane) const {
    return (get(address.base, lane) + address.offset) & lowBits(address.base.wide ? 64 : 32);
  }
  Mask test(Predicate predicate) const;
  void writePredicate(Register slot, Mask value, Mask mask);

  /// Makes these lanes run the current instruction again later.
  void stall(Mask lanes) { stalled_ |= lanes; }
  /// For `.aligned` instructions: stalls `lanes` and returns false unless they are all the live ones.
  bool converge(Mask lanes);
  /// Says that the instruction looked at something that others change, so a loop around it should let them run.
  void notePoll() { polled_ = true; }

  Block& block;
  const uint32_t index;
  /// The threads that have not exited.
  Mask live;
  /// Each lane's local memory, one after another.
  std::vector<uint8_t> local;

  Meeting warpBarrier;
  Meeting blockBarrier;
  /// The phase of the block's barrier in which the warp has arrived.
  std::optional<uint32_t> blockBarrierPhase;
  /// How often each lane has arrived at the cluster's barrier.
  Lanes<uint32_t> clusterArrivals{};
  CopyGroups asyncCopies;
  CopyGroups bulkCopies;
  uint32_t wgmmaCommitted = 0;
  Scoreboard scoreboard;
  TensorOrder order;
  /// The scheduler leaves it alone until this round.
  uint64_t napsUntil = 0;

 private:
  struct Path {
    uint32_t pc;
    Mask lanes;
    /// It has had its turn in this slice.
    bool resting;
  };

  static void blend(Lanes<uint32_t>& to, const Lanes<uint32_t>& from, Mask mask);
  static void blend(Lanes<uint64_t>& to, const Lanes<uint64_t>& from, Mask mask);

  void addPath(uint32_t pc, Mask lanes, bool resting);
  void runPath(Path path, uint32_t stop, Slice& slice);
  void branch(const Instruction& instruction, Mask lanes, Slice& slice);
  void noteDependences(const Instruction& instruction);
  uint64_t signature() const;

  const Kernel& kernel_;
  std::vector<Lanes<uint32_t>> narrow_;
  std::vector<Lanes<uint64_t>> wide_;
  /// Ordered by pc, one for each.
  std::vector<Path> paths_;
  uint32_t pc_ = 0;
  Mask stalled_ = 0;
  bool polled_ = false;
  bool spinning_ = false;
};

}  // namespace warpsmith::sim
