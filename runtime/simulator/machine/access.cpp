#include "runtime/simulator/machine/access.h"

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

uint8_t* within(uint8_t* start, uint64_t size, uint64_t offset, uint32_t bytes, const char* space) {
  if (offset > size || bytes > size - offset) {
    fail(Result::IllegalAddress, "the ", bytes, " bytes at offset ", static_cast<int64_t>(offset),
         " are out of bounds of ", space, ", which has ", size);
  }
  return start + offset;
}

/// The usual global access: aligned, with all lanes in one region.
bool locateInOneRegion(Warp& warp, const Access& access, Mask lanes, Located& located) {
  if (!access.address.base.wide) return false;
  const Lanes<uint64_t>& bases = warp.lanes<uint64_t>(access.address.base);
  const uint64_t first = bases[firstLane(lanes)] + access.address.offset;
  const Block& block = warp.block;
  const Region* region = block.machine.memory.find(first, access.bytes, access.write, block.grid.launch->regions);
  if (region == nullptr) return false;
  const uint64_t last = region->bytes - access.bytes;
  uint64_t wrong = 0;
  for (const int lane : LanesOf(lanes)) {
    const uint64_t address = bases[lane] + access.address.offset;
    wrong |= (address & (access.bytes - 1)) | (address - region->address > last ? 1 : 0);
    located.pointers[lane] = hostPointer(address);
  }
  located.global = lanes;
  return wrong == 0;
}

}  // namespace

void requireAligned(uint64_t address, uint64_t alignment) {
  if ((address & (alignment - 1)) != 0) {
    fail(Result::MisalignedAddress, "address ", hex(address), " is not aligned to ", alignment, " bytes");
  }
}

void requireAlive(const Block& block) {
  if (block.liveWarps == 0) misuse("it touches the shared memory of ", block.describe(), ", which has exited");
}

SharedPlace locateShared(Warp& warp, Space space, uint64_t address, uint32_t alignment) {
  if (space == Space::Generic) address -= windowOf(Space::Shared);
  requireAligned(address, alignment);
  const uint64_t rank = address >> kSharedRankShift;
  const auto offset = static_cast<uint32_t>(address & lowBits(kSharedRankShift));
  if (rank == warp.block.rank) return {&warp.block, offset};
  if (space == Space::Shared || rank >= warp.block.cluster.blocks.size()) {
    fail(Result::IllegalAddress, "address ", hex(address), " is out of bounds of the shared memory of the ",
         space == Space::Shared ? "block" : "cluster");
  }
  Block& owner = warp.block.cluster.blocks[rank];
  requireAlive(owner);
  return {&owner, offset};
}

uint8_t* locate(Warp& warp, Space space, uint64_t address, uint32_t bytes, bool write, int lane) {
  if (space == Space::Generic) {
    space = spaceOf(address);
    address -= windowOf(space);
  }
  if (space == Space::Shared || space == Space::ClusterShared) {
    const SharedPlace place = locateShared(warp, space, address, bytes);
    uint8_t* data = place.block->shared.access({place.offset, bytes}, write, indexIn(*place.block, warp));
    if (write && place.block->operands.tracks()) {
      place.block->operands.write(place.offset, warp.order, warp.order.issue(Effect::Kind::SharedStore));
    }
    return data;
  }
  requireAligned(address, bytes);
  const Launch& launch = *warp.block.grid.launch;
  if (space == Space::Local) {
    const uint64_t size = launch.kernel->localBytes;
    return within(warp.local.data() + lane * size, size, address, bytes, "local memory");
  }
  if (space == Space::Parameter) {
    if (write) fail(Result::IllegalAddress, "kernel parameters are read-only");
    return within(const_cast<uint8_t*>(launch.parameters.data()), launch.parameters.size(), address, bytes,
                  "the parameters");
  }
  warp.block.machine.memory.require(address, bytes, write, launch.regions);
  return hostPointer(address);
}

Located locate(Warp& warp, const Access& access, Mask lanes) {
  Located located;
  const bool mayBeGlobal = windowOf(access.space) == 0;
  if (mayBeGlobal && locateInOneRegion(warp, access, lanes, located)) return located;
  located.global = 0;
  for (const int lane : LanesOf(lanes)) {
    const uint64_t address = warp.get(access.address, lane);
    try {
      located.pointers[lane] = locate(warp, access.space, address, access.bytes, access.write, lane);
    } catch (const Fault& fault) {
      fail(fault.result, "in lane ", lane, ", ", fault.message);
    }
    if (mayBeGlobal && spaceOf(address) == Space::Global) located.global |= bitOf(lane);
  }
  return located;
}

uint8_t* locateForCopy(Block& block, uint64_t address, uint64_t bytes, bool write) {
  block.machine.memory.require(address, bytes, write, block.grid.launch->regions);
  block.machine.weak.settle(block.grid.rank, address, bytes);
  return hostPointer(address);
}

}  // namespace warpsmith::sim
