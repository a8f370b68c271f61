#pragma once

#include "mlir/IR/BuiltinAttributes.h"

namespace warpsmith {

/// Holds the text of a .mlir file against the limits, before it is parsed. MLIR's parser recurses without a bound, and
/// would take many seconds to reach the end of a large file.
mlir::LogicalResult checkIrLimits(llvm::StringRef text, mlir::StringAttr file);

}  // namespace warpsmith
