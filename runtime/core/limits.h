// What a bundle may hold. These let a launch keep all of its state on the stack.
#pragma once

#include <cstddef>

namespace warpsmith {

inline constexpr size_t kMaxKernels = 16384;
inline constexpr size_t kMaxArguments = 64;
inline constexpr size_t kMaxRank = 8;
inline constexpr size_t kMaxExpressions = 2048;
inline constexpr size_t kMaxWorld = 64;
inline constexpr size_t kMaxVariants = 1024;
inline constexpr size_t kMaxParameters = 128;
inline constexpr size_t kMaxTensorMaps = 8;
inline constexpr size_t kMaxTensorMapRank = 5;

}  // namespace warpsmith
