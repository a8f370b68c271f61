// The canonical layouts of a matrix in shared memory, which the descriptors of wgmma and tcgen05 share.
#pragma once

#include "runtime/simulator/instructions/fragments.h"
#include "runtime/simulator/machine/shared_memory.h"
#include "runtime/simulator/machine/tensor_map.h"

namespace warpsmith::sim {

class SharedMatrix {
 public:
  static constexpr uint32_t kChunk = 16;

  /// `span` is the swizzle's, or 16 for none. The two families encode it differently.
  SharedMatrix(uint64_t descriptor, uint32_t span)
      : start_((descriptor & 0x3FFF) * kChunk),
        leading_((descriptor >> 16 & 0x3FFF) * kChunk),
        stride_((descriptor >> 32 & 0x3FFF) * kChunk),
        span_(span) {
    // It shifts the swizzle's pattern, so without a swizzle it does nothing.
    if (span != kChunk && (descriptor >> 49 & 7) != 0)
      fail(Result::NotSupported, "a descriptor's base offset is not simulated");
  }

  /// The first or second 16 bytes of a K-major line.
  SharedSpan chunkOfLine(uint32_t index, uint32_t half) const {
    return chunkAt(index / 8 * stride_ + index % 8 * span_ + half * (span_ == kChunk ? leading_ : kChunk));
  }

  // A line is a row of A or a column of B. `fetch(span, first)` gives the bytes of a chunk, and `first` is true for one
  // of the lines that share it.

  template <class Fetch>
  Line kMajorLine(uint32_t index, Fetch fetch) const {
    Line bytes;
    for (size_t half = 0; half < 2; ++half) {
      std::memcpy(&bytes[half * kChunk], fetch(chunkOfLine(index, half), true), kChunk);
    }
    return bytes;
  }

  /// A chunk holds one k of several lines.
  template <class Fetch>
  Line mnMajorLine(uint32_t index, size_t elementBytes, Fetch fetch) const {
    Line bytes;
    const uint32_t lines = kChunk / elementBytes;
    for (size_t k = 0; k < kDepthBytes / elementBytes; ++k) {
      const uint8_t* chunk = fetch(chunkAcrossLines(index / lines, k), index % lines == 0);
      std::copy_n(chunk + elementBytes * (index % lines), elementBytes, &bytes[elementBytes * k]);
    }
    return bytes;
  }

 private:
  SharedSpan chunkAt(uint32_t offset) const { return {swizzled(start_ + offset, span_), kChunk}; }

  SharedSpan chunkAcrossLines(uint32_t group, uint32_t k) const {
    if (span_ == kChunk) return chunkAt(group * stride_ + k % 8 * kChunk + k / 8 * leading_);
    const uint32_t inSpan = span_ / kChunk;
    return chunkAt(group % inSpan * kChunk + group / inSpan * leading_ + k % 8 * span_ + k / 8 * stride_);
  }

  uint32_t start_, leading_, stride_, span_;
};

}  // namespace warpsmith::sim
