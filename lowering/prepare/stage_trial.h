// Finds out whether a stage can be one launch, by compiling a copy of it.
#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

struct Refusal {
  /// The op of the original kernel that the error stands at. Null if it blames the kernel as a whole.
  Operation* culprit = nullptr;
  /// The error, without its advice.
  std::string reason;
};

enum class Aliases : uint8_t { Ignored, Checked };

/// The first error for the stage that ends at `end`. Nothing is reported.
std::optional<Refusal> tryStage(Operation* end, StringRef arch, Aliases aliases);

}  // namespace warpsmith
