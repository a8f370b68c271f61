// Ways to lay a host tensor out in device memory, so that a check also covers strides and alignment.
#pragma once

#include <optional>
#include <span>

#include "runtime/harness/host_tensor.h"

namespace warpsmith {

enum class Spacing : uint8_t {
  Compact,
  /// Each line starts at a multiple of 16 bytes, after a gap.
  Padded,
  /// Lines are contiguous, but aligned only to an element.
  Shifted,
  /// The first axis runs fastest, and there is a gap after each element.
  Transposed,
};

/// Where a tensor's elements lie in a buffer. All other bytes are 0xFF, a NaN in most types.
class SpacedBuffer {
 public:
  SpacedBuffer(const HostTensor& tensor, Spacing spacing);

  /// In elements. A tensor with no elements has none.
  std::span<int64_t> strides() { return strides_; }
  size_t firstByte() const { return first_ * elementBytes_; }
  size_t bufferBytes() const { return elements_ * elementBytes_; }

  std::vector<uint8_t> spread(std::span<const uint8_t> compact) const;
  /// Nothing if a byte in a gap has changed.
  std::optional<std::vector<uint8_t>> collect(std::vector<uint8_t> buffer) const;

 private:
  /// Calls `visit` with the byte offset of each run of contiguous elements, in row-major order, and its length.
  template <class Visit>
  void forEachRun(Visit visit, size_t axis, int64_t at) const;

  std::vector<int64_t> shape_, strides_;
  int64_t elementBytes_;
  int64_t first_ = 0;
  int64_t elements_ = 0;
};

}  // namespace warpsmith
