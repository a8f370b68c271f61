// Adds fuse.stage ops to a kernel. A stage is known by its end: its fuse.stage, or the fuse.return.
#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// In the order of their launches.
SmallVector<Operation*> stageEnds(fuse::KernelOp kernel);

/// The ops that compute `values` from inputs and from what stages stored, in the kernel's order.
SmallVector<Operation*> opsBehind(ValueRange values);

/// An input, or what a stage stored.
bool isInMemory(Value value);

/// Whether a stage can keep it, if need be in a wider type or as one row.
bool canBeStored(Value value);

/// Adds a stage right before `end` that stores `values`, and lets all later stages read them. Those that `end` itself
/// stored move to the new one, and it must keep at least one other. `end` may be replaced.
void storeBefore(Operation* end, ArrayRef<Value> values, StringRef name);

/// `name`, with a number if a stage has it already.
std::string freshStageName(fuse::KernelOp kernel, StringRef name);

}  // namespace warpsmith
