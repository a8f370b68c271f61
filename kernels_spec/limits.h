// Bounds on what the compiler reads, far above real use. docs/limits.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpsmith {

inline constexpr size_t kMaxFileBytes = size_t{16} << 20;
inline constexpr size_t kMaxNesting = 64;
inline constexpr size_t kMaxJsonValues = 250'000;
inline constexpr size_t kMaxStringBytes = size_t{1} << 20;
inline constexpr size_t kMaxWordBytes = 4096;
inline constexpr size_t kMaxOpsInKernel = 4096;
inline constexpr size_t kMaxKernelsInFile = 4096;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxLayers = 1024;
inline constexpr size_t kMaxModulePatterns = 1024;
inline constexpr int64_t kMaxListedExperts = 4096;
inline constexpr size_t kMaxTensorHeaderBytes = 100'000'000;

}  // namespace warpsmith
