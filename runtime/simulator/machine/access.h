// Turns the addresses of a warp's lanes into checked host pointers.
#pragma once

#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {

struct Access {
  Space space;
  Address address;
  /// For each lane: a power of two, and also the alignment.
  uint32_t bytes;
  bool write;
};

struct Located {
  Lanes<uint8_t*> pointers;
  /// The lanes whose address is in global memory.
  Mask global = 0;
};

Located locate(Warp& warp, const Access& access, Mask lanes);
uint8_t* locate(Warp& warp, Space space, uint64_t address, uint32_t bytes, bool write, int lane);

/// A place in the shared memory of some block of the cluster.
struct SharedPlace {
  Block* block;
  uint32_t offset;
};

/// `space` may be generic. Checks the alignment and the block, but not the bounds.
SharedPlace locateShared(Warp& warp, Space space, uint64_t address, uint32_t alignment);
/// Faults if the block has exited, since its shared memory is then gone.
void requireAlive(const Block& block);
void requireAligned(uint64_t address, uint64_t alignment);

/// Global memory for a copy, which bypasses the store buffers.
uint8_t* locateForCopy(Block& block, uint64_t address, uint64_t bytes, bool write);

/// How the shared memory of `block` knows the warp.
inline uint32_t indexIn(const Block& block, const Warp& warp) {
  return &block == &warp.block ? warp.index : SharedMemory::kRemote;
}

inline WeakMemory::Agent agentOf(const Warp& warp) { return {warp.block.grid.rank, warp.block.serial}; }

}  // namespace warpsmith::sim
