#pragma once

#include <memory>

#include "dialects/fuse/ops.h"
#include "dialects/host/ops.h"
#include "llvm/ADT/StringMap.h"
#include "mlir/IR/OwningOpRef.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// What a kernel became on one architecture.
struct ArchProgram {
  StringRef arch;
  OwningOpRef<host::ProgramOp> program;
  /// Each entry point's index in the bundle's code.
  llvm::StringMap<uint32_t> code;
};

/// The bundle's record of a kernel, with the variants of all its architectures. Null after an error.
std::unique_ptr<fb::KernelT> writeKernel(fuse::KernelOp kernel, ArrayRef<ArchProgram> programs);

}  // namespace warpsmith
