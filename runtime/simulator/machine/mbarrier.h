// The state of one mbarrier object.
#pragma once

#include <cstdint>
#include <string>

namespace warpsmith::sim {

class MBarrier {
 public:
  explicit MBarrier(uint32_t expected);

  /// How many phases have completed.
  uint64_t phase() const { return phase_; }
  void arrive(uint32_t count);
  /// Positive for bytes that are announced, and negative for bytes that have landed.
  void addBytes(int64_t bytes);
  /// Makes the current phase wait for one more arrival.
  void addPending() { ++pending_; }
  /// Makes the later phases wait for fewer.
  void drop(uint32_t count);
  std::string describe() const;

 private:
  void completeIfDone();

  uint32_t expected_;
  uint32_t pending_;
  int64_t bytes_ = 0;
  uint64_t phase_ = 0;
};

}  // namespace warpsmith::sim
