// The passes that passes.td declares.
#pragma once

#include "dialects/host/ops.h"
#include "dialects/tile/ops.h"
#include "lowering/target.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace warpsmith {

#define GEN_PASS_DECL
#include "lowering/passes.pass-decls.inc"

/// The target that a pass's option `arch` names.
inline FailureOr<Target> targetNamed(StringRef arch, ModuleOp module) {
  if (const std::optional<Target> target = Target::find(arch)) return *target;
  return module.emitError() << "unknown architecture '" << arch << "'";
}

}  // namespace warpsmith
