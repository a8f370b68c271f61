// Where each state space lies among generic addresses. A global address is a host address.
#pragma once

#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

inline constexpr int kWindowShift = 60;

constexpr uint64_t windowOf(Space space) {
  switch (space) {
    case Space::Shared:
    case Space::ClusterShared: return uint64_t{1} << kWindowShift;
    case Space::Local: return uint64_t{2} << kWindowShift;
    case Space::Parameter: return uint64_t{3} << kWindowShift;
    default: return 0;
  }
}

constexpr Space spaceOf(uint64_t generic) {
  for (const Space space : {Space::ClusterShared, Space::Local, Space::Parameter}) {
    if (generic >> kWindowShift == windowOf(space) >> kWindowShift) return space;
  }
  return Space::Global;
}

// As on a GPU, a shared address has the block's rank in its cluster above bit 24, and its first KiB is reserved.
inline constexpr int kSharedRankShift = 24;
inline constexpr uint32_t kSharedBase = 1024;

/// What memory and registers hold before they are written: NaN in every float format that has one, and -1.
inline constexpr uint8_t kPoison = 0xFF;

}  // namespace warpsmith::sim
