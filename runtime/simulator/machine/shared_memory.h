// A block's shared memory, and the hazards between its generic and its async proxy. See docs/simulator.md.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/simulator/machine/address_space.h"
#include "runtime/simulator/machine/rules.h"

namespace warpsmith::sim {

/// Bytes of shared memory, by their address within the block.
struct SharedSpan {
  uint32_t offset;
  uint32_t bytes;
};

/// A `warp` is its index in this block, or kRemote. Times are of a clock that counts loads and fences.
class SharedMemory {
 public:
  static constexpr uint32_t kRemote = 32;

  SharedMemory(uint32_t end, bool trackHazards, Rules rules);

  /// Checks the bounds.
  uint8_t* at(SharedSpan span) {
    if (span.offset < kSharedBase || uint64_t{span.offset} + span.bytes > bytes_.size()) failBounds(span);
    return bytes_.data() + span.offset;
  }

  /// An ordinary access of up to 16 aligned bytes.
  uint8_t* access(SharedSpan span, bool write, uint32_t warp) {
    uint8_t* data = at(span);
    if (!granules_.empty()) track(span.offset, write, warp);
    return data;
  }
  /// Ends an instruction. Returns the time at which it loaded from here, or 0.
  uint32_t endInstruction() { return std::exchange(loaded_, false) ? clock_++ : 0; }
  /// The warp's loads up to this time have their data.
  void completeLoads(uint32_t warp, uint32_t time) { warps_[warp].loadsDoneAt = time; }

  /// Orders ordinary accesses so far before asynchronous ones: the warp's own before any, and all before the warp's.
  void fenceProxy(uint32_t warp) { warps_[warp].fencedAt = ++clock_; }

  // Between begin and end, nothing may write the span; nor may anything read it, if it is being written.

  void beginAsyncRead(SharedSpan span, uint32_t warp);
  void endAsyncRead(SharedSpan span);
  void beginAsyncWrite(SharedSpan span, uint32_t warp);
  void endAsyncWrite(SharedSpan span);

 private:
  static constexpr uint32_t kGranule = 16;

  struct Granule {
    /// The time of the last ordinary write, or 0.
    uint32_t writtenAt = 0;
    uint16_t asyncReaders = 0;
    uint8_t writer = 0;
    bool beingWritten = false;
    /// One bit for each warp that has loaded it since it was written.
    uint32_t loaders = 0;
  };
  struct WarpTimes {
    uint32_t fencedAt = 0, loadsDoneAt = 0;
    /// By granule. Empty until its first load.
    std::vector<uint32_t> loadedAt;
  };

  [[noreturn]] void failBounds(SharedSpan span) const;
  [[noreturn]] void failHazard(uint32_t offset, bool write) const;

  void check(uint32_t offset, bool write) const {
    const Granule& granule = granules_[offset / kGranule];
    if (granule.beingWritten || (write && granule.asyncReaders != 0)) failHazard(offset, write);
  }
  void track(uint32_t offset, bool write, uint32_t warp);
  bool isFenced(uint32_t time, uint32_t accessor, uint32_t issuer) const;
  void requireStoreFenced(uint32_t offset, bool write, uint32_t issuer) const;
  void requireLoadsDone(uint32_t offset, uint32_t issuer) const;

  std::vector<uint8_t> bytes_;
  std::vector<Granule> granules_;
  Rules rules_;
  uint32_t clock_ = 1;
  bool loaded_ = false;
  std::array<WarpTimes, kRemote + 1> warps_;
};

}  // namespace warpsmith::sim
