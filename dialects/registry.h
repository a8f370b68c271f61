#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace warpsmith {

/// Adds our dialects, and the upstream ones that appear beside them above the LLVM level.
void registerDialects(mlir::DialectRegistry& registry);

}  // namespace warpsmith
