#pragma once

#include "dialects/fuse/indexing.h"
#include "dialects/fuse/types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/fuse/base.dialect-decls.inc"
#include "dialects/fuse/base.enum-decls.inc"
#include "dialects/fuse/product.op-interface-decls.inc"
#define GET_OP_CLASSES
#include "dialects/fuse/ops.op-decls.inc"

namespace warpsmith::fuse {

/// `fuse.convert`, or one of the `arith` and `math` ops that a kernel may hold.
bool isElementwise(Operation* op);

/// An op that means the same on a block's tile as on the whole tensor, so that a schedule need not know it.
bool runsOnTiles(Operation* op);

/// The 16-bit float that was converted to the f32 `wide`, if it is of type `element`. Null otherwise.
Value valueBeforeWidening(Value wide, Type element);

}  // namespace warpsmith::fuse
