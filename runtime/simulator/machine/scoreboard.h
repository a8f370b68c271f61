// What a warp's registers wait for: wgmmas, and loads from shared and tensor memory.
//
// It follows the data and not the order of the PTX, since ptxas moves arithmetic freely and removes most moves.
#pragma once

#include <span>

#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

class Scoreboard {
 public:
  /// `registers` is above every register's id. With 0 nothing is tracked.
  explicit Scoreboard(size_t registers) : marks_(registers) {}

  bool tracks() const { return !marks_.empty(); }
  /// For an instruction that has run. `load` is the time at which it read shared memory, or 0.
  void note(const Instruction& instruction, uint32_t load);

  /// Until wgmma group `group` has been waited for, `accumulators` may not be touched, nor `fragments` written.
  void startWgmma(std::span<const Register> accumulators, std::span<const Register> fragments, uint32_t group);
  void fenceWgmma() { ++fences_; }
  void retireWgmmas(uint32_t group) { retired_ = std::max(retired_, group); }

  /// Until they are retired, `results` may only be moved.
  void startTensorLoad(std::span<const Register> results);
  void retireTensorLoads() { ++tensorWaits_; }

  /// The time of the latest load from shared memory whose value a store or a wgmma has taken.
  uint32_t loadsDoneAt() const { return loadsDoneAt_; }

 private:
  struct Mark {
    /// The wgmma groups that write and read it, counted from 1.
    uint32_t writer = 0, reader = 0;
    /// How many wgmma.fence had run when another instruction last touched it.
    uint32_t fences = 0;
    /// The time of the latest load from shared memory that its value depends on.
    uint32_t load = 0;
    /// The tcgen05.wait::ld that its value needs, counted from 1.
    uint32_t tensorWait = 0;
  };

  std::vector<Mark> marks_;
  uint32_t fences_ = 0, retired_ = 0, loadsDoneAt_ = 0, tensorWaits_ = 0;
};

}  // namespace warpsmith::sim
