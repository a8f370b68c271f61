#pragma once

#include "dialects/mlir.h"
#include "mlir/Pass/PassManager.h"

namespace warpsmith {

/// Fail where the architecture refuses a kernel, in a small part of the time that lowering it takes.
void addTrialPasses(OpPassManager& passes, StringRef arch);
/// The same for one stage that `cut-stages` proposes. It goes on far enough to learn the size of shared memory.
void addStageTrialPasses(OpPassManager& passes, StringRef arch, bool triesAllPlans = false);

/// Turns each fuse.kernel of a module into one host.program, and a tile.kernel with layouts for each entry point.
/// Entry points are named "entry_0", "entry_1" and so on.
void addFuseToTilePasses(OpPassManager& passes, StringRef arch);

/// Turns each tile.kernel into an llvm.func of the same name, and fills in the shared memory of its launches. The host
/// programs stay. A function refers to nothing but itself and the global for shared memory.
void addTileToLlvmPasses(OpPassManager& passes, StringRef arch);

/// Adds every dialect that the passes create. Load them before running pipelines on several threads.
void registerLoweringDialects(DialectRegistry& registry);

/// Makes them available to warpsmith-opt.
void registerPassesAndPipelines();

}  // namespace warpsmith
