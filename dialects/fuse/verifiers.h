// Checks that the verifiers of several ops share.
#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith::fuse {

/// `value` has a dimension `dim`.
LogicalResult verifyDim(Operation* op, Value value, int64_t dim);

/// `result`, which follows from the op's first operand, has the expected shape.
LogicalResult verifyShape(Operation* op, Value result, ArrayRef<int64_t> expected);

/// The result is the source with another static size along `dim`.
LogicalResult verifyResized(Operation* op, Value source, Value result, int64_t dim);

/// `value`, the op's `name`, lies in memory: it is an input, or an earlier stage wrote it.
LogicalResult verifyIsInput(Operation* op, Value value, StringRef name);

/// The op's result goes straight to memory.
LogicalResult verifyIsOnlyStored(Operation* op);

}  // namespace warpsmith::fuse
