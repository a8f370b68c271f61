#pragma once

#include <string>

#include "llvm/ADT/StringMap.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {

/// The text of files, by the names that locations give them.
using SourceTexts = llvm::StringMap<std::string>;

/// "model.json:14:17: kernels[2].top_k: ...", with one more line for each note. An error or note in one of `sources`
/// is followed by its line and a caret. Every line ends in '\n'.
std::string formatMessage(const mlir::Diagnostic& diagnostic, const SourceTexts& sources = {});

}  // namespace warpsmith
