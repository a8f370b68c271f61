// The folder in which `verify --save` keeps cases for `check`.
#pragma once

#include <span>

#include "runtime/harness/check_case.h"

namespace warpsmith {

absl::Status saveCheckCases(const std::string& folder, std::span<const CheckCase> cases);
/// Those of one kernel, or with an empty name all.
absl::StatusOr<std::vector<CheckCase>> loadCheckCases(const std::string& folder, const std::string& kernel);

}  // namespace warpsmith
