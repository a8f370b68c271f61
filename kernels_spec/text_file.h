// Reads text as editors save it: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, with any line ending.
#pragma once

#include <string>

#include "mlir/IR/BuiltinAttributes.h"

namespace warpsmith {

/// Returns UTF-8 whose lines end in '\n'. `file` names the text in diagnostics.
mlir::FailureOr<std::string> decodeText(llvm::StringRef bytes, mlir::StringAttr file);

/// Reads and decodes a file or a pipe. "-" is standard input.
mlir::FailureOr<std::string> readTextFile(mlir::StringAttr path);

/// The location of a whole file.
mlir::Location fileLocation(mlir::StringAttr path);

}  // namespace warpsmith
