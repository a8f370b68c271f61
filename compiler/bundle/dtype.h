#pragma once

#include "dialects/mlir.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// The bundle's name for a type that a kernel can be passed. `isUnsigned` tells ue4m3 from e4m3.
fb::DType dtypeOf(Type element, bool isUnsigned);

}  // namespace warpsmith
