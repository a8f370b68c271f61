// A kernel with its shape and arguments. It never changes, so a graph can run it many times.
#pragma once

#include "runtime/simulator/machine/address_space.h"
#include "runtime/simulator/machine/global_memory.h"

namespace warpsmith::sim {

inline uint64_t volume(cu::Dim3 size) { return uint64_t{size.x} * size.y * size.z; }

inline cu::Dim3 unflatten(uint64_t index, cu::Dim3 size) {
  return {static_cast<uint32_t>(index % size.x), static_cast<uint32_t>(index / size.x % size.y),
          static_cast<uint32_t>(index / size.x / size.y)};
}

struct Launch {
  std::shared_ptr<const Module> module;
  const Kernel* kernel = nullptr;
  cu::Dim3 grid;
  cu::Dim3 block;
  cu::Dim3 cluster;
  uint32_t dynamicSharedBytes = 0;
  uint32_t smCount = 1;
  /// Whether it may start before the kernel ahead of it in the stream has ended.
  bool dependent = false;
  std::vector<uint8_t> parameters;
  /// The memory that it may touch besides the device's allocations.
  std::vector<Region> regions;

  cu::Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
  uint32_t dynamicSharedStart() const {
    return roundUp(kSharedBase + kernel->staticSharedBytes, kernel->dynamicSharedAlignment);
  }
  uint32_t sharedEnd() const { return dynamicSharedStart() + dynamicSharedBytes; }
};

/// What the limits of a launch depend on besides the kernel.
struct FunctionLimits {
  std::optional<uint32_t> dynamicSharedBytes;
  bool largeClusters = false;
};

/// Checks the launch as the CUDA driver does, and copies its arguments.
Launch makeLaunch(std::shared_ptr<const Module> module, const Kernel& kernel, const FunctionLimits& limits,
                  const cu::LaunchConfig& config, void** arguments);

}  // namespace warpsmith::sim
