// The global addresses that exist: allocations, registered host memory and multicast addresses.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace warpsmith::sim {

struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool writable = true;
  std::string name;

  bool contains(uint64_t first, uint64_t count) const {
    return first - address <= bytes && count <= bytes - (first - address);
  }
};

class GlobalMemory {
 public:
  /// Poisoned, and aligned to 256 bytes.
  uint64_t allocate(uint64_t bytes);
  /// Memory that someone else owns, until it is released.
  void adopt(uint64_t address, uint64_t bytes);
  /// An address that stands for the same offset in every member.
  uint64_t createMulticast(std::span<const uint64_t> members, uint64_t bytes);
  /// Undoes any of the three.
  void release(uint64_t address);
  size_t size() const { return allocations_.size() + multicasts_.size(); }

  /// The region that allows the access, among `extra` and the device's own, or null.
  const Region* find(uint64_t address, uint64_t bytes, bool write, std::span<const Region> extra = {}) const;
  /// Like `find`, but faults with the region that the access misses.
  const Region& require(uint64_t address, uint64_t bytes, bool write, std::span<const Region> extra = {}) const;
  /// The ordinary addresses behind a multicast address.
  std::vector<uint64_t> membersOf(uint64_t address, uint64_t bytes) const;

 private:
  struct Free {
    void operator()(void* memory) const;
  };
  struct Allocation {
    Region region;
    std::unique_ptr<void, Free> storage;
  };
  struct Multicast {
    Region region;
    std::vector<uint64_t> members;
  };

  std::string describeMiss(uint64_t address, uint64_t bytes, std::span<const Region> extra) const;

  std::map<uint64_t, Allocation> allocations_;
  std::map<uint64_t, Multicast> multicasts_;
  /// Above every host address.
  uint64_t nextMulticast_ = uint64_t{1} << 58;
};

inline uint8_t* hostPointer(uint64_t address) { return reinterpret_cast<uint8_t*>(address); }

}  // namespace warpsmith::sim
