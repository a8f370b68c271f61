#pragma once

#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {

inline constexpr int64_t kMbarrierBytes = 8;

/// Lays out a block's shared memory, in the order of the requests. A planner asks it what a kernel would need, and
/// distribute-tiles where things are. All results are offsets in bytes.
class SharedMemory {
 public:
  int64_t allocate(int64_t bytes, int64_t alignment = 16) {
    const int64_t offset = llvm::divideCeilSigned(bytes_, alignment) * alignment;
    bytes_ = offset + bytes;
    return offset;
  }

  int64_t allocate(BufferType buffer, int64_t count) {
    return allocate(count * buffer.alignedBytes(), buffer.alignment());
  }

  /// Each buffer's first stage, and then the two mbarriers of every stage.
  SmallVector<int64_t> allocate(RingType ring) {
    SmallVector<int64_t> offsets;
    for (const BufferType buffer : ring.getBuffers()) offsets.push_back(allocate(buffer, ring.getStages()));
    offsets.push_back(allocate(2 * ring.getStages() * kMbarrierBytes));
    return offsets;
  }

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace warpsmith::tile
