#include "runtime/simulator/machine/special_registers.h"

#include "runtime/simulator/machine/grid.h"

namespace warpsmith::sim {
namespace {

using Triple = cu::Dim3 (*)(const Warp&, int);
using Scalar = uint64_t (*)(const Warp&, int);

template <class Value>
struct Special {
  std::string_view name;
  int sm;
  Value value;
};

const Launch& launchOf(const Warp& warp) { return *warp.block.grid.launch; }

constexpr Special<Triple> kTriples[] = {
    {"%tid", 0, [](const Warp& w, int lane) { return unflatten(w.index * kLanes + lane, launchOf(w).block); }},
    {"%ntid", 0, [](const Warp& w, int) { return launchOf(w).block; }},
    {"%ctaid", 0, [](const Warp& w, int) { return w.block.id; }},
    {"%nctaid", 0, [](const Warp& w, int) { return launchOf(w).grid; }},
    {"%clusterid", 90, [](const Warp& w, int) { return w.block.cluster.id; }},
    {"%nclusterid", 90, [](const Warp& w, int) { return launchOf(w).clusters(); }},
    {"%cluster_ctaid", 90, [](const Warp& w, int) { return unflatten(w.block.rank, launchOf(w).cluster); }},
    {"%cluster_nctaid", 90, [](const Warp& w, int) { return launchOf(w).cluster; }},
};

constexpr Special<Scalar> kScalars[] = {
    {"WARP_SZ", 0, [](const Warp&, int) -> uint64_t { return kLanes; }},
    {"%laneid", 0, [](const Warp&, int lane) -> uint64_t { return lane; }},
    {"%warpid", 0, [](const Warp& w, int) -> uint64_t { return w.index; }},
    {"%smid", 0, [](const Warp& w, int) { return w.block.serial % launchOf(w).smCount; }},
    {"%nsmid", 0, [](const Warp& w, int) -> uint64_t { return launchOf(w).smCount; }},
    {"%lanemask_eq", 0, [](const Warp&, int lane) -> uint64_t { return bitOf(lane); }},
    {"%lanemask_lt", 0, [](const Warp&, int lane) { return lowBits(lane); }},
    {"%lanemask_le", 0, [](const Warp&, int lane) { return lowBits(lane + 1); }},
    {"%lanemask_ge", 0, [](const Warp&, int lane) { return lowBits(lane) ^ kAllLanes; }},
    {"%lanemask_gt", 0, [](const Warp&, int lane) { return lowBits(lane + 1) ^ kAllLanes; }},
    {"%dynamic_smem_size", 0, [](const Warp& w, int) -> uint64_t { return launchOf(w).dynamicSharedBytes; }},
    {"%cluster_ctarank", 90, [](const Warp& w, int) -> uint64_t { return w.block.rank; }},
    {"%cluster_nctarank", 90, [](const Warp& w, int) { return volume(launchOf(w).cluster); }},
};

}  // namespace

PresetValue specialRegisterValue(std::string_view name, const Target& target) {
  for (const auto& special : kScalars) {
    if (special.name == name && special.sm <= target.sm) return special.value;
  }
  constexpr std::pair<std::string_view, uint32_t cu::Dim3::*> kAxes[] = {
      {".x", &cu::Dim3::x}, {".y", &cu::Dim3::y}, {".z", &cu::Dim3::z}};
  for (const auto& special : kTriples) {
    if (!name.starts_with(special.name) || special.sm > target.sm) continue;
    for (const auto& axis : kAxes) {
      if (name.substr(special.name.size()) != axis.first) continue;
      return [value = special.value, member = axis.second](const Warp& warp, int lane) -> uint64_t {
        return value(warp, lane).*member;
      };
    }
  }
  return nullptr;
}

PresetValue sharedVariableAddress(bool dynamic, uint64_t offset) {
  return [=](const Warp& warp, int) {
    const uint64_t start = dynamic ? launchOf(warp).dynamicSharedStart() : kSharedBase;
    return (uint64_t{warp.block.rank} << kSharedRankShift) + start + offset;
  };
}

}  // namespace warpsmith::sim
