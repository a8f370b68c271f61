// When a store to global memory becomes visible, and to whom.
//
// A store waits in its rank's buffer, where at first only its own block sees it. A release or fence at .gpu scope shows
// it to the rank, and one at .sys scope writes it to memory. Otherwise it lands late, in any order, word by word.
// Once it has landed, the weak loads of other ranks still return the old bytes until they acquire at .sys scope.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "runtime/simulator/machine/random.h"

namespace warpsmith::sim {

enum class Scope { Block, Gpu, System };

class WeakMemory {
 public:
  struct Agent {
    uint32_t rank;
    uint64_t block;
  };

  /// Whether a load can return anything but the bytes in memory.
  bool active() const { return waiting_ != 0 || !landed_.empty(); }
  /// Old values are kept only while there are other ranks to see them.
  void keepOldValues(bool keep) { keepsOld_ = keep; }
  void clear();

  /// A strong access is volatile, relaxed, acquiring or releasing.
  void store(Agent agent, uint64_t address, const uint8_t* data, uint32_t bytes, uint32_t elementBytes, bool strong);
  void load(Agent agent, uint64_t address, uint8_t* data, uint32_t bytes, bool strong);
  /// Prepares for an atomic or bulk access, which works on memory itself.
  void settle(uint32_t rank, uint64_t address, uint64_t bytes);
  void release(Agent agent, Scope scope);
  void acquire(uint32_t rank, Scope scope);
  /// Lands every store of the rank, as the end of a kernel does.
  void flush(uint32_t rank);
  /// Lands about one in `oneIn` of the waiting strong or weak stores. Returns whether there were any.
  bool drain(Random& random, bool strong, uint64_t oneIn);

 private:
  static constexpr uint64_t kLineBytes = 16;
  using Bytes = std::array<uint8_t, kLineBytes>;

  struct Waiting {
    Bytes bytes;
    /// One bit for each byte.
    uint16_t written;
    uint32_t atomicBytes;
    uint64_t block;
    bool seenByRank;
  };
  struct Landed {
    Bytes old;
    /// The bytes that `rank` has changed.
    uint16_t written;
    uint32_t rank;
    uint64_t time;
  };
  struct Rank {
    std::unordered_map<uint64_t, Waiting> lines;
    /// Lines that may still wait: by whether their store was strong, by block, and those that the rank sees.
    std::array<std::vector<uint64_t>, 2> byStrength;
    std::unordered_map<uint64_t, std::vector<uint64_t>> byBlock;
    std::vector<uint64_t> seenByRank;
    uint64_t acquiredAt = 0;
  };

  /// Returns whether the line has no bytes left waiting.
  bool land(uint32_t rank, uint64_t line, uint16_t which = 0xFFFF);

  std::map<uint32_t, Rank> ranks_;
  std::unordered_map<uint64_t, Landed> landed_;
  uint64_t waiting_ = 0;
  uint64_t time_ = 0;
  bool keepsOld_ = false;
};

}  // namespace warpsmith::sim
