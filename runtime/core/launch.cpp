#include "runtime/core/launch.h"

#include <algorithm>

namespace warpsmith {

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
      tensorMaps_.push_back({parameterExprs_.size(), {*parameter->tensor_map(), exprs}});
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

std::optional<int64_t> Launch::broadcastTensor(const Frame& frame) const {
  for (const TensorMapParameter& map : tensorMaps_) {
    if (map.recipe.broadcasts(frame)) return map.recipe.address(frame);
  }
  return std::nullopt;
}

absl::Status Launch::submit(const DeviceCode& code, Frame& frame, cu::Stream stream, bool allowPdl) const {
  // The host is little-endian, so a narrow parameter's bytes start where its expression's do.
  std::array<void*, kMaxParameters> parameters;
  for (size_t i = 0; i < parameterExprs_.size(); ++i) parameters[i] = &frame.values[parameterExprs_[i]];
  std::array<cu::TensorMap, kMaxTensorMaps> maps;
  for (size_t i = 0; i < tensorMaps_.size(); ++i) {
    WARPSMITH_TRY(tensorMaps_[i].recipe.encode(code, frame, maps[i]));
    parameters[tensorMaps_[i].index] = &maps[i];
  }

  const auto blocks = [&](size_t axis) { return static_cast<uint32_t>(frame.values[gridExprs_[axis]]); };
  std::array<cu::LaunchAttribute, 2> attributes;
  cu::LaunchConfig config{{blocks(0), blocks(1), blocks(2)}, {threads_, 1, 1}, sharedBytes_, stream, attributes.data()};
  if (cluster_ > 1) attributes[config.attributeCount++] = {cu::LaunchAttributeId::ClusterDimension, {cluster_, 1, 1}};
  if (pdl_ && allowPdl)
    attributes[config.attributeCount++] = {cu::LaunchAttributeId::ProgrammaticStreamSerialization, {1}};
  const cu::Driver& driver = code.driver();
  return check(driver, driver.launchKernelEx(&config, code.function(code_), parameters.data(), nullptr),
               "cuLaunchKernelEx");
}

}  // namespace warpsmith
