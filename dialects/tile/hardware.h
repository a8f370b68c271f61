// What all the GPUs that we compile for have in common. lowering/target.h has their differences.
#pragma once

#include <cstdint>

namespace warpsmith::tile {

inline constexpr int64_t kLanes = 32;
inline constexpr int64_t kMostThreads = 1024;
/// Of a multiprocessor, and the most that one block can have.
inline constexpr int64_t kSmRegisters = 65536;
/// Of a thread: the 255 that it can address, in the steps of 8 in which they are given out.
inline constexpr int64_t kMostRegisters = 248;

}  // namespace warpsmith::tile
