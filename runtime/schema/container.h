// The header that stands before a bundle's FlatBuffer. See docs/bundle-format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace warpsmith {

namespace fb {
struct Bundle;
}

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kContainerHeaderBytes = 32;
inline constexpr size_t kMaxBundleBytes = size_t{1} << 30;

/// The bytes of a bundle file, from a FlatBuffer that `fb::FinishBundleBuffer` finished.
std::string sealBundle(std::span<const uint8_t> flatBuffer);

/// Checks a file's first bytes against its size, if that is known, so that a wrong file is refused before it is read.
absl::Status verifyBundleHeader(std::span<const uint8_t> start, std::optional<size_t> fileBytes);

/// Checks the header, the checksum and the FlatBuffer's structure. `file` is aligned to 16 and outlives the result.
absl::StatusOr<const fb::Bundle*> verifyBundle(std::span<const uint8_t> file);

}  // namespace warpsmith
