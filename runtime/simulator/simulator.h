// What the simulator's library exports for tests, which link to it. See docs/simulator.md.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/driver/driver.h"

#pragma GCC visibility push(default)
namespace warpsmith::sim {

const cu::Driver& driver();

struct DeviceOptions {
  /// 0.0 runs the architecture that each module names. Any other refuses PTX that such a GPU could not load.
  int32_t major = 0;
  int32_t minor = 0;
  int32_t smCount = 8;
};

/// Restarts the scheduler's choices. The same seed and the same calls give the same run.
void setSeed(uint64_t seed);
/// Replaces the devices. Contexts on the ordinals that remain stay valid.
void setDevices(std::span<const DeviceOptions> devices);
/// How many warp instructions one synchronisation may run before it counts as a hang.
void setInstructionLimit(uint64_t limit);
/// Stops enforcing one rule, by the name that its fault gives in brackets. False if there is no such rule.
bool waive(std::string_view rule);

/// Makes one later call of `function`, a member of the driver table such as "memAlloc", fail with `result`.
/// The first `skipped` calls succeed.
void injectFailure(std::string_view function, cu::Result result, uint64_t skipped = 0);
/// How often the member of the driver table has been called.
uint64_t callCount(std::string_view function);
/// Allocations, libraries, streams, events, graphs and created contexts that have not been released.
uint64_t liveObjects();
/// Restores the seed, the devices, the limit and the rules, and forgets injected failures and call counts.
void reset();

/// Lets every launch use host memory, until `memFree(address)`.
cu::Result registerHostMemory(void* address, uint64_t bytes);
/// An address for multimem instructions that stands for the first `bytes` of every member, until `memFree`.
cu::Result createMulticast(cu::DevicePointer* address, std::span<const cu::DevicePointer> members, uint64_t bytes);

}  // namespace warpsmith::sim
#pragma GCC visibility pop
