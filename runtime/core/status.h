// Early returns for absl::Status, and the statuses that the C API tells apart.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define WARPSMITH_TRY(expression)                                    \
  do {                                                               \
    if (absl::Status tried = (expression); !tried.ok()) [[unlikely]] \
      return tried;                                                  \
  } while (false)

#define WARPSMITH_JOIN_TOKENS(a, b) a##b
#define WARPSMITH_UNIQUE(name, line) WARPSMITH_JOIN_TOKENS(name, line)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WARPSMITH_TRY_ASSIGN(target, expression)            \
  auto WARPSMITH_UNIQUE(tried, __LINE__) = (expression);    \
  if (!WARPSMITH_UNIQUE(tried, __LINE__).ok()) [[unlikely]] \
    return WARPSMITH_UNIQUE(tried, __LINE__).status();      \
  target = *std::move(WARPSMITH_UNIQUE(tried, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace warpsmith {

// Some builds of Abseil, Debian's among them, have a string_view of their own.
inline absl::string_view toAbsl(std::string_view text) { return {text.data(), text.size()}; }

/// Out of line, so that a message's formatting does not weigh on the path that succeeds.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status makeError(absl::StatusCode code, const Parts&... parts) {
  return {code, absl::StrCat(parts...)};
}

template <typename... Parts>
absl::Status invalidArgument(const Parts&... parts) {
  return makeError(absl::StatusCode::kInvalidArgument, parts...);
}

inline constexpr auto kIoError = absl::StatusCode::kPermissionDenied;
inline constexpr auto kBadBundle = absl::StatusCode::kDataLoss;
inline constexpr auto kNewerFormat = absl::StatusCode::kUnimplemented;
inline constexpr auto kNoDriver = absl::StatusCode::kUnavailable;
inline constexpr auto kUnsupportedDevice = absl::StatusCode::kFailedPrecondition;
inline constexpr auto kGroupFailed = absl::StatusCode::kDeadlineExceeded;
inline constexpr auto kDriverError = absl::StatusCode::kAborted;

/// Puts "context: " before an error's message.
template <typename... Parts>
absl::Status inContext(absl::Status status, const Parts&... context) {
  if (status.ok()) [[likely]]
    return status;
  return makeError(status.code(), context..., ": ", status.message());
}

}  // namespace warpsmith
