#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/core/status.h"

namespace warpsmith {

/// Sees a file's first bytes, and may refuse it before the rest is read. A pipe has no size.
using FileGate = std::function<absl::Status(std::string_view start, std::optional<size_t> fileBytes)>;

/// Reads a file or a pipe of at most `maxBytes`. Errors name the path.
absl::StatusOr<std::string> readFile(const std::string& path, size_t maxBytes, const FileGate& gate = nullptr);

/// "cannot `action` `path`: " and what `errno` says.
absl::Status fileError(const char* action, const std::string& path);

}  // namespace warpsmith
