// This program replaces operator new, to count allocations and to make one fail.
#pragma once

#include <cstdint>

namespace warpsmith {

struct Allocations {
  int64_t made = 0;
  int64_t live = 0;
  /// The allocation that would bring `made` to this throws instead.
  int64_t failAt = 0;
};

Allocations& threadAllocations();

}  // namespace warpsmith
