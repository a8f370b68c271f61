#pragma once

#include "absl/status/statusor.h"
#include "runtime/driver/driver.h"

namespace warpsmith::cu {

/// Opens the simulator's library, the first time that it is called.
const absl::StatusOr<const Driver*>& simulatorDriver();

}  // namespace warpsmith::cu
