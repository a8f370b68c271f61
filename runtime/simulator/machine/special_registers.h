// Values that are fixed when a warp starts.
#pragma once

#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

using PresetValue = std::function<uint64_t(const Warp&, int lane)>;

/// Null unless `name`, such as `%tid.x`, is a special register of the target.
PresetValue specialRegisterValue(std::string_view name, const Target& target);

/// `offset` counts from the start of static or dynamic shared memory.
PresetValue sharedVariableAddress(bool dynamic, uint64_t offset);

}  // namespace warpsmith::sim
