#pragma once

#include <string>

#include "llvm/ADT/StringMap.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

/// The name of the one kernel in each module that `translateEntryPoints` returns. With a shared name, equal code is
/// equal bytes.
inline constexpr llvm::StringLiteral kEntryPointName = "entry";

/// Translates a module that holds only the LLVM and NVVM dialects. Returns one LLVM module for each of its kernel
/// functions, as bitcode, so that each can move to a thread and a context of its own.
mlir::FailureOr<llvm::StringMap<std::string>> translateEntryPoints(mlir::ModuleOp module, llvm::StringRef arch);

}  // namespace warpsmith
