// Turns a status or an exception into the C API's result and this thread's message.
#pragma once

#include <new>

#include "runtime/core/status.h"
#include "runtime/include/warpsmith.h"

namespace warpsmith {

warpsmith_status recordFailure(const absl::Status& status);
/// Allocates nothing.
warpsmith_status recordFailure(warpsmith_status code, const char* literal);

template <typename Body>
warpsmith_status guarded(const Body& body) noexcept {
  try {
    const absl::Status status = body();
    return status.ok() ? WARPSMITH_OK : recordFailure(status);
  } catch (const std::bad_alloc&) {
    return recordFailure(WARPSMITH_OUT_OF_MEMORY, "out of host memory");
  } catch (...) {
    return recordFailure(WARPSMITH_INTERNAL_ERROR, "internal error: an exception reached the C API");
  }
}

}  // namespace warpsmith
