// From a module of `fuse` kernels to a bundle, or to any level on the way.
#pragma once

#include <string>
#include <vector>

#include "compiler/backend/ptxas.h"
#include "lowering/target.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

enum class Level : uint8_t { Fuse, Tile, Llvm, Ptx, Bundle };

struct CompileOptions {
  std::vector<Target> targets;
  Level level = Level::Bundle;
  /// Without it, the bundle holds only PTX.
  std::optional<Ptxas> ptxas;
  /// Makes ptxas's concerns errors.
  bool strict = false;
};

/// The bytes of a bundle, or text. The same kernels and options give the same bytes, whatever the threads do.
FailureOr<std::string> compile(ModuleOp kernels, const CompileOptions& options);

/// Lowers `module` in place, to the tile or the LLVM level.
LogicalResult lower(ModuleOp module, const Target& target, Level level);

/// Erases the kernels whose `arch` has none of the targets.
LogicalResult keepKernelsFor(ModuleOp kernels, ArrayRef<Target> targets);

}  // namespace warpsmith
