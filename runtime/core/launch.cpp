#include "runtime/core/launch.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"

namespace warpsmith {
namespace {

/// The driver's enums count doublings: 0 for none, 1 for `smallest`, 2 for twice that.
template <typename Enum>
Enum doublings(uint32_t bytes, uint32_t smallest) {
  return static_cast<Enum>(std::bit_width(bytes / smallest));
}

}  // namespace

Launch::TensorMapRecipe::TensorMapRecipe(const fb::TensorMap& stored, size_t parameter, std::vector<int32_t>& exprs)
    : parameter(parameter),
      addressExpr(stored.address_expr()),
      rank(stored.size_exprs()->size()),
      type(doublings<cu::TensorMapType>(stored.element_bytes(), 2)),
      swizzle(doublings<cu::TensorMapSwizzle>(stored.swizzle_bytes(), 32)),
      promotion(doublings<cu::TensorMapL2Promotion>(stored.l2_promotion_bytes(), 64)) {
  std::copy_n(stored.size_exprs()->data(), rank, sizeExprs.begin());
  std::copy_n(stored.stride_exprs()->data(), rank - 1, strideExprs.begin());
  std::copy_n(stored.box()->data(), rank, box.begin());
  exprs.push_back(addressExpr);
  exprs.insert(exprs.end(), sizeExprs.begin(), sizeExprs.begin() + rank);
  exprs.insert(exprs.end(), strideExprs.begin(), strideExprs.begin() + rank - 1);
}

absl::Status Launch::TensorMapRecipe::encode(const cu::Driver& driver, const Frame& frame, cu::TensorMap& map) const {
  static constexpr std::array<uint32_t, kMaxTensorMapRank> kEveryElement = {1, 1, 1, 1, 1};
  std::array<uint64_t, kMaxTensorMapRank> sizes{};
  std::array<uint64_t, kMaxTensorMapRank> strides{};
  for (size_t axis = 0; axis < rank; ++axis) sizes[axis] = frame.values[sizeExprs[axis]];
  for (size_t axis = 0; axis + 1 < rank; ++axis) strides[axis] = frame.values[strideExprs[axis]];
  const cu::Result result = driver.tensorMapEncodeTiled(
      &map, type, rank, std::bit_cast<void*>(frame.values[addressExpr]), sizes.data(), strides.data(), box.data(),
      kEveryElement.data(), cu::TensorMapInterleave::None, swizzle, promotion, cu::TensorMapFill::Zero);
  if (result == cu::Result::Success) return absl::OkStatus();
  return inContext(failure(driver, result, "cuTensorMapEncodeTiled"), "the tensor map with sizes [",
                   absl::StrJoin(sizes.begin(), sizes.begin() + rank, ", "), "] and byte strides [",
                   absl::StrJoin(strides.begin(), strides.begin() + rank - 1, ", "), "]");
}

Launch::Launch(const fb::Launch& stored, std::vector<int32_t>& exprs)
    : code_(stored.code()),
      threads_(stored.threads()),
      cluster_(stored.cluster()),
      sharedBytes_(stored.shared_bytes()),
      pdl_(stored.pdl()) {
  std::copy_n(stored.grid_exprs()->data(), gridExprs_.size(), gridExprs_.begin());
  exprs.insert(exprs.end(), gridExprs_.begin(), gridExprs_.end());
  for (const fb::Parameter* parameter : *stored.parameters()) {
    if (parameter->tensor_map() != nullptr) {
      tensorMaps_.emplace_back(*parameter->tensor_map(), parameterExprs_.size(), exprs);
      parameterExprs_.push_back(0);
    } else {
      parameterExprs_.push_back(parameter->value_expr());
      exprs.push_back(parameter->value_expr());
    }
  }
}

Grid Launch::grid(const Frame& frame) const {
  return {frame.values[gridExprs_[0]], frame.values[gridExprs_[1]], frame.values[gridExprs_[2]]};
}

bool Launch::isEmpty(const Frame& frame) const {
  return std::ranges::any_of(gridExprs_, [&](int32_t expr) { return frame.values[expr] == 0; });
}

absl::Status Launch::checkGrid(const Frame& frame) const {
  const auto size = [&](size_t axis) { return frame.values[gridExprs_[axis]]; };
  const auto within = [&](size_t axis, int64_t limit) { return size(axis) >= 0 && size(axis) <= limit; };
  if (within(0, INT32_MAX) && within(1, UINT16_MAX) && within(2, UINT16_MAX)) return absl::OkStatus();
  return invalidArgument("these shapes need a grid of ", size(0), " x ", size(1), " x ", size(2),
                         " blocks, which is beyond CUDA's limits");
}

absl::Status Launch::submit(const cu::Driver& driver, cu::Function function, Frame& frame, cu::Stream stream,
                            bool allowPdl) const {
  // The host is little-endian, so a narrow parameter's bytes start where its expression's do.
  std::array<void*, kMaxParameters> parameters;
  for (size_t i = 0; i < parameterExprs_.size(); ++i) parameters[i] = &frame.values[parameterExprs_[i]];
  std::array<cu::TensorMap, kMaxTensorMaps> maps;
  for (size_t i = 0; i < tensorMaps_.size(); ++i) {
    WARPSMITH_TRY(tensorMaps_[i].encode(driver, frame, maps[i]));
    parameters[tensorMaps_[i].parameter] = &maps[i];
  }

  const auto blocks = [&](size_t axis) { return static_cast<uint32_t>(frame.values[gridExprs_[axis]]); };
  std::array<cu::LaunchAttribute, 2> attributes;
  cu::LaunchConfig config{{blocks(0), blocks(1), blocks(2)}, {threads_, 1, 1}, sharedBytes_, stream, attributes.data()};
  if (cluster_ > 1) attributes[config.attributeCount++] = {cu::LaunchAttributeId::ClusterDimension, {cluster_, 1, 1}};
  if (pdl_ && allowPdl)
    attributes[config.attributeCount++] = {cu::LaunchAttributeId::ProgrammaticStreamSerialization, {1}};
  return check(driver, driver.launchKernelEx(&config, function, parameters.data(), nullptr), "cuLaunchKernelEx");
}

}  // namespace warpsmith
