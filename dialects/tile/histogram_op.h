#pragma once

#include "dialects/tile/ops.h"

#define GET_OP_CLASSES
#include "dialects/tile/histogram_op.op-decls.inc"
