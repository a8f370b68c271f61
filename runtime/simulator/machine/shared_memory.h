// A block's shared memory, and the hazards between its ordinary and its asynchronous accesses.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/simulator/machine/address_space.h"

namespace warpsmith::sim {

/// Bytes of shared memory, by their address within the block.
struct SharedSpan {
  uint32_t offset;
  uint32_t bytes;
};

class SharedMemory {
 public:
  SharedMemory(uint32_t end, bool trackHazards);

  /// Checks the bounds.
  uint8_t* at(SharedSpan span) {
    if (span.offset < kSharedBase || uint64_t{span.offset} + span.bytes > bytes_.size()) failBounds(span);
    return bytes_.data() + span.offset;
  }

  /// An ordinary access of up to 16 aligned bytes. `warp` is its index in this block, or kRemote.
  uint8_t* access(SharedSpan span, bool write, uint32_t warp) {
    uint8_t* data = at(span);
    if (!granules_.empty()) track(span.offset, write, warp);
    return data;
  }
  static constexpr uint32_t kRemote = 32;

  /// Orders ordinary writes so far before asynchronous reads: the warp's writes, and for the warp's reads.
  void fenceProxy(uint32_t warp) { fencedAt_[warp] = ++clock_; }

  // Between begin and end, nothing may write the span; nor may anything read it, if it is being written.

  void beginAsyncRead(SharedSpan span, uint32_t warp);
  void endAsyncRead(SharedSpan span);
  void beginAsyncWrite(SharedSpan span);
  void endAsyncWrite(SharedSpan span);

 private:
  static constexpr uint32_t kGranule = 16;

  struct Granule {
    /// The clock of the last ordinary write, or 0.
    uint32_t writtenAt = 0;
    uint16_t readers = 0;
    uint8_t writer = 0;
    bool beingWritten = false;
  };

  [[noreturn]] void failBounds(SharedSpan span) const;
  [[noreturn]] void failHazard(uint32_t offset, bool write) const;

  void check(uint32_t offset, bool write) const {
    const Granule& granule = granules_[offset / kGranule];
    if (granule.beingWritten || (write && granule.readers != 0)) failHazard(offset, write);
  }
  void track(uint32_t offset, bool write, uint32_t warp) {
    check(offset, write);
    if (write) granules_[offset / kGranule] = {warp == kRemote ? 0 : clock_, 0, static_cast<uint8_t>(warp)};
  }

  std::vector<uint8_t> bytes_;
  std::vector<Granule> granules_;
  uint32_t clock_ = 1;
  std::array<uint32_t, kRemote + 1> fencedAt_{};
};

}  // namespace warpsmith::sim
