#pragma once

#include "dialects/fuse/port.h"

namespace warpsmith::fuse {

LogicalResult verifyPorts(KernelOp kernel);

/// Why no port can have this type, as the end of a sentence about it. Empty if one can.
StringRef portTypeFault(Type type, bool isOutput);

}  // namespace warpsmith::fuse
