// The registers that a block's warps pass to each other with `setmaxnreg`.
#pragma once

#include <vector>

#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

/// All counts are registers of one thread.
class RegisterPool {
 public:
  RegisterPool(const Kernel& kernel, uint32_t warps);

  void release(uint32_t warp, uint32_t count);
  /// False while the pool has too few.
  bool acquire(uint32_t warp, uint32_t count);

 private:
  void set(uint32_t warp, uint32_t count);

  /// By warp: its count at launch, and each one since.
  std::vector<std::vector<uint32_t>> counts_;
  uint32_t free_ = 0;
};

}  // namespace warpsmith::sim
