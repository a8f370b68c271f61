#pragma once

#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// One stage of a chain, as a kernel of its own.
struct StageKernel {
  /// That of the fuse.stage which ends it, or "last".
  StringRef name;
  fuse::KernelOp kernel;
  /// The ports that the chain does not have, by name. Each is a result of a fuse.stage, which lies in the workspace.
  llvm::StringMap<Value> stored;
  /// Inputs that hold nothing, and tell the stage a size that only its outputs have.
  llvm::StringMap<fuse::NamedSize> sizes;
};

/// Inserts the stages before the program's kernel, in order. The caller erases them.
FailureOr<SmallVector<StageKernel>> outlineStages(ProgramBuilder& program);

}  // namespace warpsmith
