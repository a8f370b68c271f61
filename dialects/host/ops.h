#pragma once

#include "dialects/mlir.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/host/ops.dialect-decls.inc"
#include "dialects/host/ops.enum-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/host/ops.typedef-decls.inc"
#define GET_OP_CLASSES
#include "dialects/host/ops.op-decls.inc"
