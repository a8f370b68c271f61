#pragma once

#include <optional>
#include <string>

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MathExtras.h"

namespace warpsmith::fuse {

/// Whether `text` can name a size or a port.
bool isIdentifier(llvm::StringRef text);

/// A size given at launch, written "T", "T+1" or "T*8+1". "N/512" and "(T*8+1)/512" count chunks, and round up.
struct NamedSize {
  llvm::StringRef symbol;
  int64_t plus = 0;
  int64_t times = 1;
  int64_t per = 1;

  static std::optional<NamedSize> parse(llvm::StringRef text);
  bool operator==(const NamedSize&) const = default;
  [[nodiscard]] std::string str() const;
  /// The size when its symbol has this value.
  [[nodiscard]] int64_t at(int64_t value) const { return llvm::divideCeilSigned(value * times + plus, per); }
};

}  // namespace warpsmith::fuse
