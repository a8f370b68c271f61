// Builds the kernels that a spec describes.
#pragma once

#include "kernels_spec/recipe.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

/// The kernel attribute that holds its spec entry as JSON, with every default filled in.
inline constexpr llvm::StringLiteral kSpecAttribute = "spec";

/// If a kernel has it, the list of the only architectures that it is compiled for.
inline constexpr llvm::StringLiteral kArchAttribute = "arch";

/// Builds a module with one `fuse.kernel` per entry, or reports each entry's faults and returns null. The context of
/// `file` must have loaded the dialects that recipes use.
mlir::OwningOpRef<mlir::ModuleOp> buildKernels(const Json& spec, mlir::StringAttr file);

/// A checked value, such as an entry's `schedule`, as a kernel holds it.
mlir::Attribute toAttribute(const Json& value, const Key& key, mlir::Builder& builder);

/// Why `name` cannot name a kernel; empty when it can.
std::string kernelNameFault(llvm::StringRef name);

}  // namespace warpsmith
