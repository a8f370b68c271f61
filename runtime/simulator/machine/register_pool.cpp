#include "runtime/simulator/machine/register_pool.h"

#include <algorithm>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/launch.h"

namespace warpsmith::sim {
namespace {

/// ptxas gives a kernel with `setmaxnreg` all that its directives allow.
uint32_t registersAtLaunch(const Kernel& kernel) {
  const uint64_t most = roundUp(kernel.maxRegisters.value_or(256), 8);
  if (!kernel.minBlocks) return most;
  const uint64_t threads = kernel.requiredBlock ? volume(*kernel.requiredBlock) : kernel.maxThreads;
  // Warps are dealt out to four register files, of 512 a lane.
  const uint64_t warpsPerFile = roundUp(roundUp(threads, kLanes) / kLanes * *kernel.minBlocks, 4) / 4;
  return std::min(most, 512 / std::max<uint64_t>(warpsPerFile, 1) / 8 * 8);
}

}  // namespace

RegisterPool::RegisterPool(const Kernel& kernel, uint32_t warps) {
  if (kernel.honoursSetmaxnreg()) counts_.assign(warps, {registersAtLaunch(kernel)});
}

void RegisterPool::release(uint32_t warp, uint32_t count) {
  const uint32_t held = counts_[warp].back();
  if (count > held) misuse("it lowers its registers to ", count, ", but has only ", held);
  set(warp, count);
}

bool RegisterPool::acquire(uint32_t warp, uint32_t count) {
  const uint32_t held = counts_[warp].back();
  if (count < held) misuse("it raises its registers to ", count, ", but has ", held, " already");
  if (count - held > free_) return false;
  set(warp, count);
  return true;
}

void RegisterPool::set(uint32_t warp, uint32_t count) {
  std::vector<uint32_t>& own = counts_[warp];
  const uint32_t first = warp / kWarpsInGroup * kWarpsInGroup;
  if (first + kWarpsInGroup > counts_.size()) misuse("its warpgroup is not whole");
  for (uint32_t other = first; other < first + kWarpsInGroup; ++other) {
    if (counts_[other].size() > own.size() && counts_[other][own.size()] != count)
      misuse("warp ", other, " of its warpgroup has set ", counts_[other][own.size()], " registers instead");
  }
  free_ = free_ + own.back() - count;
  own.push_back(count);
}

}  // namespace warpsmith::sim
