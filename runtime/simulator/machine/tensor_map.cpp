#include "runtime/simulator/machine/tensor_map.h"

#include <algorithm>
#include <cstring>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

struct ElementLayout {
  uint16_t bits;
  uint16_t chunkBytes = 16;
};

/// By CUtensorMapDataType. The last three are packed 4-bit, padded 4-bit and padded 6-bit elements.
constexpr ElementLayout kElements[] = {{8},  {16}, {32}, {32}, {64}, {64}, {16},   {32},
                                       {64}, {16}, {32}, {32}, {32}, {4},  {4, 8}, {6, 12}};

template <class... Parts>
void check(bool condition, const Parts&... parts) {
  if (!condition) fail(Result::InvalidValue, "tensor map: ", parts...);
}

}  // namespace

TensorMap::TensorMap(cu::TensorMapType type, uint64_t address, std::span<const uint64_t> sizes,
                     std::span<const uint64_t> strides, std::span<const uint32_t> box, cu::TensorMapSwizzle swizzle)
    : address_(address), sizes_{}, strides_{}, box_{}, rank_(sizes.size()) {
  check(static_cast<size_t>(type) < std::size(kElements), "the element type is not valid");
  check(static_cast<uint32_t>(swizzle) <= 3, "the swizzle is not simulated");
  elementBits_ = kElements[static_cast<size_t>(type)].bits;
  chunkBytes_ = kElements[static_cast<size_t>(type)].chunkBytes;
  swizzleSpan_ = 16U << static_cast<uint32_t>(swizzle);

  const uint64_t alignment = padded() ? 32 : 16;
  check(address != 0 && address % alignment == 0, "address ", hex(address), " is null or not aligned to ", alignment,
        " bytes");
  for (size_t i = 0; i < rank_; ++i) {
    check(sizes[i] != 0 && sizes[i] <= uint64_t{1} << 32, "size ", i, " is ", sizes[i], ", not from 1 to 2^32");
    check(box[i] != 0 && box[i] <= 256, "box size ", i, " is ", box[i], ", not from 1 to 256");
    sizes_[i] = sizes[i];
    box_[i] = box[i];
  }
  for (size_t i = 0; i < strides.size(); ++i) {
    check(strides[i] % alignment == 0 && strides[i] < uint64_t{1} << 40, "stride ", i, " is ", strides[i],
          " bytes, not a multiple of ", alignment, " below 2^40");
    strides_[i] = strides[i];
  }
  if (padded()) {
    check(sizes[0] % 128 == 0 && box[0] == 128, "padded elements need a multiple of 128 in a row, and a box of 128");
    check(swizzleSpan_ == 16 || swizzleSpan_ == 128, "padded elements need the 128-byte swizzle or none");
  }
  check(elementBits_ != 4 || sizes[0] % 2 == 0, "a row of 4-bit elements must fill whole bytes");
  check(box[0] * elementBits_ % 128 == 0, "a row of the box has ", box[0] * elementBits_ / 8,
        " bytes, not a multiple of 16");
  check(swizzleSpan_ == 16 || 16 * chunksInRow() <= swizzleSpan_, "a row of the box has ", 16 * chunksInRow(),
        " bytes, more than the swizzle's ", swizzleSpan_);
  uint64_t bytes = 16 * chunksInRow();
  for (size_t i = 1; i < rank_; ++i) bytes *= box[i];
  check(bytes <= 228 * 1024, "the box has ", bytes, " bytes, more than shared memory");
  checksum_ = checksum();
}

uint32_t TensorMap::checksum() const {
  const auto* bytes = reinterpret_cast<const uint8_t*>(this);
  uint32_t hash = 1;
  for (size_t i = 0; i < offsetof(TensorMap, checksum_); ++i) hash = hash * 16777619 ^ bytes[i];
  return hash;
}

TensorMap TensorMap::read(const uint8_t* bytes) {
  TensorMap map;
  std::memcpy(&map, bytes, sizeof map);
  if (map.checksum_ != map.checksum()) misuse("the operand is not a tensor map");
  return map;
}

uint32_t TensorMap::rows() const {
  uint32_t count = 1;
  for (uint32_t i = 1; i < rank_; ++i) count *= box_[i];
  return count;
}

// A row that is narrower than the swizzle still takes its whole span.
uint32_t TensorMap::rowPitch() const { return std::max(16 * chunksInRow(), swizzleSpan_); }

void TensorMap::forEachChunk(const Coordinates& corner, uint32_t start,
                             const std::function<void(const Chunk&)>& visit) const {
  const int64_t rowBytes = static_cast<int64_t>(sizes_[0]) * elementBits_ / 8;
  const int64_t firstByte = int64_t{corner[0]} * elementBits_ / 8;
  if (int64_t{corner[0]} * elementBits_ % (padded() ? 128 * elementBits_ : 128) != 0) {
    fail(Result::IllegalInstruction, "the box starts at element ", corner[0], " of a row, which is not aligned to ",
         padded() ? "128 elements" : "16 bytes");
  }
  for (uint32_t row = 0, count = rows(); row < count; ++row) {
    uint64_t rowAddress = address_;
    bool inside = true;
    for (uint32_t i = 1, rest = row; i < rank_; rest /= box_[i++]) {
      const auto index = static_cast<uint64_t>(int64_t{corner[i]} + rest % box_[i]);
      inside &= index < sizes_[i];
      rowAddress += index * strides_[i - 1];
    }
    for (uint32_t chunk = 0; chunk < chunksInRow(); ++chunk) {
      const int64_t byte = firstByte + chunk * chunkBytes_;
      const auto bytes =
          static_cast<uint32_t>(inside && byte >= 0 ? std::clamp<int64_t>(rowBytes - byte, 0, chunkBytes_) : 0);
      visit({swizzled(start + row * rowPitch() + 16 * chunk, swizzleSpan_), rowAddress + byte, bytes});
    }
  }
}

}  // namespace warpsmith::sim
