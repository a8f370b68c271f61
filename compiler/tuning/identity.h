#pragma once

#include <optional>

#include "dialects/fuse/ops.h"
#include "kernels_spec/json/json.h"

namespace warpsmith {

/// What a tuning file knows a kernel by: its spec entry with every default, but without its name. A user's own IR has
/// none.
std::optional<Json> tuningIdentity(fuse::KernelOp kernel);

}  // namespace warpsmith
