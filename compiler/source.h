// The ways in: a spec, `fuse` IR, and an exported PyTorch program. Each gives a verified module of kernels, or null.
#pragma once

#include "compiler/session.h"
#include "kernels_spec/json/json.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

OwningOpRef<ModuleOp> kernelsFromSpec(const Json& spec, StringAttr file);
OwningOpRef<ModuleOp> kernelsFromIr(StringRef text, StringAttr file);

/// Goes by the file's extension, or else by its first word.
OwningOpRef<ModuleOp> kernelsFromFile(Session& session, StringRef name);

}  // namespace warpsmith
