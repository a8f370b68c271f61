#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace warpsmith {

/// Replaces `path` in one step: whatever fails, it holds either its old contents or all of the new ones.
absl::Status writeFileAtomically(const std::string& path, std::string_view contents);

/// Makes a folder and its parents, unless they are there.
absl::Status makeFolder(const std::string& path);

/// `name` with everything but letters, digits, '_' and '-' written as %XX, so that it is one harmless file name.
std::string fileNameFor(std::string_view name);

}  // namespace warpsmith
