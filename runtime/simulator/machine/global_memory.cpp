#include "runtime/simulator/machine/global_memory.h"

#include <cstdlib>
#include <cstring>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/address_space.h"

namespace warpsmith::sim {
namespace {

constexpr uint64_t kAlignment = 256;
constexpr uint64_t kLargestAllocation = uint64_t{16} << 30;
/// Left between regions, so that an overrun does not land in the next one.
constexpr uint64_t kGap = 1024;

template <class Entry>
const Entry* entryBelow(const std::map<uint64_t, Entry>& entries, uint64_t address) {
  const auto above = entries.upper_bound(address);
  return above == entries.begin() ? nullptr : &std::prev(above)->second;
}

}  // namespace

void GlobalMemory::Free::operator()(void* memory) const { std::free(memory); }

uint64_t GlobalMemory::allocate(uint64_t bytes) {
  if (bytes == 0) fail(Result::InvalidValue, "an allocation needs at least one byte");
  std::unique_ptr<void, Free> storage;
  if (bytes <= kLargestAllocation) storage.reset(std::aligned_alloc(kAlignment, roundUp(bytes, kAlignment) + kGap));
  if (!storage) fail(Result::OutOfMemory, "the simulator cannot allocate ", bytes, " bytes");
  std::memset(storage.get(), kPoison, bytes);
  const auto address = reinterpret_cast<uintptr_t>(storage.get());
  allocations_[address] = {{address, bytes, true, "an allocation"}, std::move(storage)};
  return address;
}

void GlobalMemory::adopt(uint64_t address, uint64_t bytes) {
  if (address == 0 || bytes == 0 || address + bytes < address)
    fail(Result::InvalidValue, "the host range is not valid");
  const Allocation* last = entryBelow(allocations_, address + bytes - 1);
  if (last != nullptr && last->region.address + last->region.bytes > address) {
    fail(Result::InvalidValue, "the host range at ", hex(address), " overlaps memory that the device already has");
  }
  allocations_[address] = {{address, bytes, true, "registered host memory"}, nullptr};
}

uint64_t GlobalMemory::createMulticast(std::span<const uint64_t> members, uint64_t bytes) {
  if (members.empty() || bytes == 0) fail(Result::InvalidValue, "a multicast address needs members and a size");
  for (const uint64_t member : members) {
    require(member, bytes, true);
    if (member % 16 != 0) fail(Result::InvalidValue, "multicast member ", hex(member), " is not aligned to 16 bytes");
  }
  const uint64_t address = nextMulticast_;
  nextMulticast_ += roundUp(bytes, 1 << 21) + (1 << 21);
  multicasts_[address] = {{address, bytes, true, "a multicast range"}, {members.begin(), members.end()}};
  return address;
}

void GlobalMemory::release(uint64_t address) {
  if (allocations_.erase(address) + multicasts_.erase(address) == 0) {
    fail(Result::InvalidValue, hex(address), " is not the start of an allocation");
  }
}

const Region* GlobalMemory::find(uint64_t address, uint64_t bytes, bool write, std::span<const Region> extra) const {
  for (const Region& region : extra) {
    if (region.contains(address, bytes) && (region.writable || !write)) return &region;
  }
  const Allocation* allocation = entryBelow(allocations_, address);
  return allocation != nullptr && allocation->region.contains(address, bytes) ? &allocation->region : nullptr;
}

const Region& GlobalMemory::require(uint64_t address, uint64_t bytes, bool write, std::span<const Region> extra) const {
  if (const Region* region = find(address, bytes, write, extra)) return *region;
  fail(Result::IllegalAddress, "the global ", write ? "write" : "read", " of ", bytes, " bytes at ", hex(address), " ",
       describeMiss(address, bytes, extra));
}

std::string GlobalMemory::describeMiss(uint64_t address, uint64_t bytes, std::span<const Region> extra) const {
  if (const Region* region = find(address, bytes, false, extra))
    return "is into " + region->name + ", which is read-only";
  const Multicast* multicast = entryBelow(multicasts_, address);
  if (multicast != nullptr && multicast->region.contains(address, 1))
    return "is a multicast address, which needs multimem";

  const Region* nearest = nullptr;
  uint64_t least = 1 << 24;
  const auto consider = [&](const Region& region) {
    const uint64_t end = region.address + region.bytes;
    const uint64_t distance = address < region.address ? region.address - address : address - std::min(address, end);
    if (distance >= least) return;
    least = distance;
    nearest = &region;
  };
  for (const Region& region : extra) consider(region);
  for (const auto& entry : allocations_) consider(entry.second.region);
  if (nearest == nullptr) return "is out of bounds, far from any tensor";
  return text("is out of bounds: offset ", static_cast<int64_t>(address - nearest->address), " of ", nearest->name,
              ", which has ", nearest->bytes, " bytes");
}

std::vector<uint64_t> GlobalMemory::membersOf(uint64_t address, uint64_t bytes) const {
  const Multicast* multicast = entryBelow(multicasts_, address);
  if (multicast == nullptr || !multicast->region.contains(address, bytes)) {
    fail(Result::IllegalAddress, "the ", bytes, " bytes at ", hex(address), " are not in a multicast range");
  }
  std::vector<uint64_t> members = multicast->members;
  for (uint64_t& member : members) {
    member += address - multicast->region.address;
    require(member, bytes, true);
  }
  return members;
}

}  // namespace warpsmith::sim
