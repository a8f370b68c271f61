// The loaders are single warps that take turns at filling stages. TMA brings the codes.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// The role of the loader with this number.
void loadStages(const Context& context, Value loader, Value queue, Value ring);

}  // namespace warpsmith::matmul
