// The schedule estimates how `setmaxnreg` should share a block's registers between the consumers and the other warps.
// Only ptxas knows what each side needs, so a small spill is cured here, by moving a few to the side that lacks them.
#pragma once

#include "compiler/backend/ptxas.h"

namespace warpsmith {

/// `ptx` with `change` more registers for each consumer thread, and the rest for the others. Each thread starts with
/// `launchRegisters`. Nothing if it has no `setmaxnreg`, or that instruction could not make the split.
std::optional<std::string> withRegistersMoved(llvm::StringRef ptx, int launchRegisters, int change);

/// Assembles `ptx`, which it replaces if another split spills less.
llvm::Expected<Assembly> assembleWithBestSplit(const Ptxas& ptxas, std::string& ptx, llvm::StringRef arch);

}  // namespace warpsmith
