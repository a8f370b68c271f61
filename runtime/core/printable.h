#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace warpsmith {

/// Text from a file, made safe for a terminal or a log. Control characters and the marks that reorder or break a line
/// become `\u001b`, as in JSON, and a byte that is not UTF-8 becomes `\xff`.
std::string printable(std::string_view text);

/// The same for text that has line breaks and tabs of its own.
std::string printableLines(std::string_view text);

/// An error's message. Only the simulator's reports have several lines.
std::string printableMessage(const absl::Status& status);

}  // namespace warpsmith
