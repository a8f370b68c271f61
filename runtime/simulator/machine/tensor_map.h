// A tiled tensor map: the box of a tensor that one bulk copy moves, and where its bytes lie in shared memory.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "runtime/driver/driver.h"

namespace warpsmith::sim {

/// Every swizzle exchanges 16-byte chunks by the address bits from 7 up. `span` is 16 for none, or 32, 64 or 128.
constexpr uint32_t swizzled(uint32_t address, uint32_t span) { return address ^ (address >> 7 & (span / 16 - 1)) << 4; }

class TensorMap {
 public:
  static constexpr uint32_t kMaxRank = 5;
  using Coordinates = std::array<int32_t, kMaxRank>;

  /// A piece of the box that fills 16 bytes of shared memory. Its first `bytes` are inside the tensor.
  struct Chunk {
    uint32_t sharedOffset;
    uint64_t address;
    uint32_t bytes;
  };

  /// Makes the checks of cuTensorMapEncodeTiled.
  TensorMap(cu::TensorMapType type, uint64_t address, std::span<const uint64_t> sizes,
            std::span<const uint64_t> strides, std::span<const uint32_t> box, cu::TensorMapSwizzle swizzle);
  /// Faults unless the bytes are a tensor map.
  static TensorMap read(const uint8_t* bytes);

  uint32_t rank() const { return rank_; }
  /// What a copy adds to an mbarrier's byte count.
  uint32_t transferBytes() const { return chunks() * chunkBytes_; }
  /// Whether 16 narrow elements are padded to 16 bytes in shared memory.
  bool padded() const { return chunkBytes_ != 16; }
  /// `start` is the shared address of the box, on which the swizzle depends.
  void forEachChunk(const Coordinates& corner, uint32_t start, const std::function<void(const Chunk&)>& visit) const;

 private:
  TensorMap() = default;
  uint32_t rows() const;
  uint32_t chunksInRow() const { return box_[0] * elementBits_ / 8 / chunkBytes_; }
  uint32_t chunks() const { return rows() * chunksInRow(); }
  uint32_t rowPitch() const;
  uint32_t checksum() const;

  uint64_t address_;
  std::array<uint64_t, kMaxRank> sizes_;
  std::array<uint64_t, kMaxRank - 1> strides_;
  std::array<uint16_t, kMaxRank> box_;
  uint16_t rank_;
  uint16_t elementBits_;
  /// The global bytes of one chunk.
  uint16_t chunkBytes_;
  uint32_t swizzleSpan_;
  uint32_t checksum_;
};

static_assert(sizeof(TensorMap) <= sizeof(cu::TensorMap));

}  // namespace warpsmith::sim
