#pragma once

#include "absl/status/statusor.h"
#include "runtime/driver/driver.h"

namespace warpsmith::cu {

/// Opens libcuda.so.1 and starts it, the first time that it is called.
const absl::StatusOr<Driver>& cudaDriver();

/// Fills the table from the given library and starts it. The library stays loaded.
absl::StatusOr<Driver> openDriver(const char* library);

}  // namespace warpsmith::cu
