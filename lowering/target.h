#pragma once

#include <optional>

#include "dialects/mlir.h"

namespace warpsmith {

/// A GPU architecture that we compile for.
struct Target {
  /// As ptxas spells it, such as "sm_90a".
  StringRef name;
  /// The compute capability times ten.
  int sm = 0;
  /// The most shared memory that one block can have.
  int64_t sharedBytes = 0;

  static ArrayRef<Target> all();
  static std::optional<Target> find(StringRef name);

  [[nodiscard]] bool hasFp8Conversions() const { return sm >= 89; }
  [[nodiscard]] bool hasFp4AndFp6Conversions() const { return sm >= 100; }
  [[nodiscard]] bool hasDependentLaunch() const { return sm >= 90; }
  [[nodiscard]] bool hasMultimem() const { return sm >= 90; }
  [[nodiscard]] bool hasTma() const { return sm >= 90; }
  [[nodiscard]] bool hasWgmma() const { return sm == 90; }
  [[nodiscard]] bool hasBlockScaledMma() const { return sm / 10 == 12; }
};

}  // namespace warpsmith
