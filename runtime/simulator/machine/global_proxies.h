// Hazards between the proxies of global memory: ordinary accesses, bulk copies, and multicast addresses.
//
// A store reaches another proxy through a proxy fence of its own block or of the block that comes after it, or through
// the end of its kernel.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

namespace warpsmith::sim {

struct Block;
class Grid;

enum class Proxy : uint8_t { Generic, Async, Multicast };

/// It ignores kernels that have only ordinary accesses.
class GlobalProxies {
 public:
  /// `proxy` is Async for fence.proxy.async, and Multicast for fence.proxy.alias.
  void fence(const Block& block, Proxy proxy);
  void noteStore(const Block& block, Proxy proxy, uint64_t address, uint64_t bytes);
  /// Faults if the bytes were stored through another proxy, with no fence since.
  void check(const Block& block, Proxy proxy, uint64_t address, uint64_t bytes) const;
  /// Whether another kernel has stored to the 16 bytes at `address`, and no fence has shown that to a bulk copy.
  bool racesWithOtherGrid(const Block& block, uint64_t address) const;
  void noteEnd(const Grid& grid) { stores_.erase(&grid); }

 private:
  static constexpr uint64_t kLineBytes = 16;

  struct Store {
    Proxy proxy;
    uint64_t block, time;
  };

  uint64_t fencedAt(uint64_t block, Proxy proxy) const;
  bool isFenced(const Store& store, const Block& block, Proxy proxy) const;

  /// The latest store of each running grid to each line.
  std::map<const Grid*, std::unordered_map<uint64_t, Store>> stores_;
  std::map<std::pair<uint64_t, Proxy>, uint64_t> fences_;
  uint64_t time_ = 0;
};

}  // namespace warpsmith::sim
