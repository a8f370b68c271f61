#include "runtime/core/tensor_map.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"

namespace warpsmith {
namespace {

// On Blackwell, drivers set bit 85 of a map whose tensor spans less than 128 KiB but is not dense, and TMA may then
// fault (NVIDIA's release notes for 595.71.05). Clearing it does no harm under a driver that has the fix.
constexpr uint64_t kSmallTensorBytes = 128 << 10;
constexpr size_t kLargeTensorBit = 85;

/// The driver's enums count doublings: 0 for none, 1 for `smallest`, 2 for twice that.
template <typename Enum>
Enum doublings(uint32_t bytes, uint32_t smallest) {
  return static_cast<Enum>(std::bit_width(bytes / smallest));
}

}  // namespace

TensorMapRecipe::TensorMapRecipe(const fb::TensorMap& stored, std::vector<int32_t>& exprs)
    : addressExpr_(stored.address_expr()),
      boxRowsExpr_(stored.box_rows_expr()),
      rank_(stored.size_exprs()->size()),
      elementBytes_(stored.element_bytes()),
      swizzle_(doublings<cu::TensorMapSwizzle>(stored.swizzle_bytes(), 32)),
      promotion_(doublings<cu::TensorMapL2Promotion>(stored.l2_promotion_bytes(), 64)) {
  std::copy_n(stored.size_exprs()->data(), rank_, sizeExprs_.begin());
  std::copy_n(stored.stride_exprs()->data(), rank_ - 1, strideExprs_.begin());
  std::copy_n(stored.box()->data(), rank_, box_.begin());
  exprs.push_back(addressExpr_);
  if (boxRowsExpr_ != -1) exprs.push_back(boxRowsExpr_);
  exprs.insert(exprs.end(), sizeExprs_.begin(), sizeExprs_.begin() + rank_);
  exprs.insert(exprs.end(), strideExprs_.begin(), strideExprs_.begin() + rank_ - 1);
}

bool TensorMapRecipe::broadcasts(const Frame& frame) const {
  return std::any_of(strideExprs_.begin(), strideExprs_.begin() + rank_ - 1,
                     [&](int32_t expr) { return frame.values[expr] == 0; });
}

absl::Status TensorMapRecipe::encode(const DeviceCode& code, const Frame& frame, cu::TensorMap& map) const {
  static constexpr std::array<uint32_t, kMaxTensorMapRank> kEveryElement = {1, 1, 1, 1, 1};
  std::array<uint64_t, kMaxTensorMapRank> sizes{};
  std::array<uint64_t, kMaxTensorMapRank> strides{};
  sizes[0] = frame.values[sizeExprs_[0]];
  uint64_t spanBytes = sizes[0] * elementBytes_;
  for (size_t axis = 1; axis < rank_; ++axis) {
    sizes[axis] = frame.values[sizeExprs_[axis]];
    strides[axis - 1] = frame.values[strideExprs_[axis - 1]];
    spanBytes += (sizes[axis] - 1) * strides[axis - 1];
  }
  std::array<uint32_t, kMaxTensorMapRank> box = box_;
  if (boxRowsExpr_ != -1) box[1] = static_cast<uint32_t>(frame.values[boxRowsExpr_]);
  const cu::Result result = code.driver().tensorMapEncodeTiled(
      &map, doublings<cu::TensorMapType>(elementBytes_, 2), rank_, std::bit_cast<void*>(address(frame)), sizes.data(),
      strides.data(), box.data(), kEveryElement.data(), cu::TensorMapInterleave::None, swizzle_, promotion_,
      cu::TensorMapFill::Zero);
  if (result != cu::Result::Success) {
    return inContext(failure(code.driver(), result, "cuTensorMapEncodeTiled"), "the tensor map with sizes [",
                     absl::StrJoin(sizes.begin(), sizes.begin() + rank_, ", "), "] and byte strides [",
                     absl::StrJoin(strides.begin(), strides.begin() + rank_ - 1, ", "), "]");
  }
  if (code.facts().isBlackwell() && spanBytes < kSmallTensorBytes) {
    map.opaque[kLargeTensorBit / 64] &= ~(uint64_t{1} << kLargeTensorBit % 64);
  }
  return absl::OkStatus();
}

}  // namespace warpsmith
