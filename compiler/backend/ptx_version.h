#pragma once

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Module;
}

namespace warpsmith {

/// The lowest PTX ISA version, times ten, that has the architecture and all that the module's inline assembly and
/// intrinsics name. A driver refuses PTX newer than itself, so lower is better. LLVM then keeps to that version.
int lowestPtxVersion(const llvm::Module& module, llvm::StringRef arch);

}  // namespace warpsmith
