// Which GPUs and drivers can run a piece of code.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

struct Arch {
  /// The compute capability times ten, such as 90.
  int number = 0;
  /// 'a' for that capability alone, 'f' for the later ones of its family, or 0 for all later ones.
  char suffix = 0;

  /// From a name such as "sm_90a".
  static std::optional<Arch> parse(std::string_view name);

  /// The newest `--arch` of the compiler whose code runs on that capability, or nothing.
  static std::string_view bestFor(int capability);

  bool runsOn(int capability) const;
  /// Machine code is good only within a major version.
  bool cubinRunsOn(int capability) const { return runsOn(capability) && capability / 10 == number / 10; }

  auto operator<=>(const Arch&) const = default;
};

// CUDA versions are numbered as the driver does: 12080 is 12.8.

/// The first with cuLibraryLoadData, cuCtxGetId and cuTensorMapEncodeTiled.
inline constexpr int kOldestCuda = 12000;

int oldestCudaForPtx(const fb::Code& code);
int oldestCudaForCubin(const fb::Code& code);
std::string cudaVersionText(int version);

}  // namespace warpsmith
