#pragma once

#include <string>

#include "mlir/IR/Diagnostics.h"

namespace warpsmith {

/// "model.json:14:17: kernels[2].top_k: ...", with one more line for each note. Every line ends in '\n'.
std::string formatMessage(const mlir::Diagnostic& diagnostic);

}  // namespace warpsmith
