// JSON for the commands. The header is slow to compile, so only source files include it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace warpsmith {

using Json = nlohmann::ordered_json;

/// Refuses deep nesting and duplicate keys. The result keeps its keys sorted, so that parsing takes n log n time.
absl::StatusOr<nlohmann::json> parseJson(std::string_view text);

/// Text that is not UTF-8 is written with replacement characters. An indent of -1 gives one line.
std::string printJson(const Json& json, int indent = 2);

}  // namespace warpsmith
