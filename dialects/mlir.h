// MLIR's vocabulary, usable without a prefix throughout the compiler.
#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace warpsmith {
using namespace mlir;  // NOLINT(google-build-using-namespace)
}  // namespace warpsmith
