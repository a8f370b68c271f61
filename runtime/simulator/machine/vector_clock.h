// Vector clocks: which events of a cluster happen before a point of a warp's program.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace warpsmith::sim {

/// The `count`th event of one sequence, such as a warp's loads or an mbarrier's phases. Every clock covers count 0.
struct Event {
  uint32_t sequence = 0;
  uint32_t count = 0;
};

/// Stays empty, and costs nothing, in a kernel that numbers no events.
class VectorClock {
 public:
  uint32_t countOf(uint32_t sequence) const { return sequence < counts_.size() ? counts_[sequence] : 0; }
  bool covers(Event event) const { return countOf(event.sequence) >= event.count; }

  void add(Event event) {
    if (covers(event)) return;
    if (event.sequence >= counts_.size()) counts_.resize(event.sequence + 1);
    counts_[event.sequence] = event.count;
  }
  void join(const VectorClock& other) {
    if (other.counts_.size() > counts_.size()) counts_.resize(other.counts_.size());
    std::ranges::transform(other.counts_, counts_, counts_.begin(), std::ranges::max);
  }

 private:
  std::vector<uint32_t> counts_;
};

/// What a barrier passes from those who arrive to those who wait.
struct BarrierClocks {
  VectorClock arrived;
  /// As of the last phase that completed.
  VectorClock completed;

  void completePhase() { completed = arrived; }
};

}  // namespace warpsmith::sim
