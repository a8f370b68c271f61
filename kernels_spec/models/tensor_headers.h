// The names, types and shapes that a safetensors file lists before its data.
#pragma once

#include "llvm/ADT/StringMap.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace warpsmith {

struct TensorHeader {
  /// As safetensors spells it, such as "BF16".
  std::string dtype;
  llvm::SmallVector<int64_t, 3> shape;
  mlir::StringAttr file;
};

using TensorHeaders = llvm::StringMap<TensorHeader>;

/// Adds those of a header's JSON to `tensors`.
mlir::LogicalResult parseTensorHeaders(llvm::StringRef json, mlir::StringAttr file, TensorHeaders& tensors);

/// Reads no more of the file than its header.
mlir::LogicalResult readTensorHeaders(mlir::StringAttr file, TensorHeaders& tensors);

}  // namespace warpsmith
