// Block-scaled products of e2m1 elements, as the kinds mxf4 and mxf4nvf4 round them.
//
// Each group of 16 products is summed exactly and scaled, and the four results are added with 35 fraction bits.
#pragma once

#include "runtime/simulator/numerics/dot_product.h"

namespace warpsmith::sim {

/// 64 packed elements, doubled to make them integers, with the scale of each group of 16.
struct NibbleLine {
  static constexpr int kGroups = 4, kGroupSize = 16, kDepth = kGroups * kGroupSize;

  NibbleLine() = default;
  /// The low `scaleCount` bytes of `scaleBytes` are ue8m0 or ue4m3.
  NibbleLine(std::span<const uint8_t, kDepth / 2> bytes, uint32_t scaleBytes, int scaleCount, bool powersOfTwo);

  std::array<int16_t, kDepth> doubled;
  std::array<Addend, kGroups> scales;
};

/// Sixteen rows, arranged for multiplying them with one column at a time.
class NibbleBlock {
 public:
  void set(int row, const NibbleLine& line);
  void multiplyAdd(const NibbleLine& column, RowBlock::Sums& sums) const;

  template <class T, int kCount>
  using ByRow = std::array<std::array<T, RowBlock::kRows>, kCount>;

 private:
  ByRow<int16_t, NibbleLine::kDepth> doubled_;
  ByRow<double, NibbleLine::kGroups> scales_;
  ByRow<int32_t, NibbleLine::kGroups> exponents_;
};

}  // namespace warpsmith::sim
