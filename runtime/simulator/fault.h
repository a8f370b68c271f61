// The exception that stops a simulation. The driver table turns it into a result code and an error detail.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/driver/driver.h"

namespace warpsmith::sim {

using cu::Result;

struct Fault {
  Result result;
  std::string message;
};

std::string hex(uint64_t value);

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

// Taken by value, literals of every length share one instantiation.
// NOLINTBEGIN(performance-unnecessary-value-param)
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Result result, Parts... parts) {
  throw Fault{result, text(parts...)};
}

/// For a kernel that does what the ISA leaves undefined.
template <class... Parts>
[[noreturn]] void misuse(Parts... parts) {
  fail(Result::LaunchFailed, parts...);
}

template <class... Parts>
[[noreturn]] void refusePtx(Parts... parts) {
  fail(Result::InvalidPtx, parts...);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace warpsmith::sim
