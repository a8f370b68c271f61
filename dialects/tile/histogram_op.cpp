#include "dialects/tile/histogram_op.h"

#define GET_OP_CLASSES
#include "dialects/tile/histogram_op.op-defs.inc"
