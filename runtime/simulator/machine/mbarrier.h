// The state of one mbarrier object.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/simulator/machine/vector_clock.h"

namespace warpsmith::sim {

class MBarrier {
 public:
  /// With a `sequence`, its events are the initialisation and then the end of each phase.
  MBarrier(uint32_t expected, std::optional<uint32_t> sequence);

  /// How many phases have completed.
  uint64_t phase() const { return phase_; }
  Event initialisation() const { return event(1); }
  Event endOfPhase() const { return event(phase_ + 2); }
  /// What a wait that succeeds learns.
  const VectorClock& completed() const { return clocks_.completed; }

  void arrive(uint32_t count, const VectorClock& known);
  /// Positive for bytes that are announced, and negative for bytes that have landed.
  void addBytes(int64_t bytes);
  /// Makes the current phase wait for one more arrival.
  void addPending() { ++pending_; }
  /// Makes the later phases wait for fewer.
  void drop(uint32_t count);
  std::string describe() const;

 private:
  Event event(uint64_t count) const { return sequence_ ? Event{*sequence_, static_cast<uint32_t>(count)} : Event{}; }
  void completeIfDone();

  uint32_t expected_;
  uint32_t pending_;
  int64_t bytes_ = 0;
  uint64_t phase_ = 0;
  std::optional<uint32_t> sequence_;
  BarrierClocks clocks_;
};

}  // namespace warpsmith::sim
