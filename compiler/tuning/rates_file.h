// Reads what `warpsmith refit` wrote.
#pragma once

#include "kernels_spec/keys/key.h"
#include "lowering/target.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

/// Those that name the card, in a file of rates and in one of timings.
std::vector<Key> cardKeys();

/// Gives every kernel the file's card as an attribute.
LogicalResult applyRatesFile(ModuleOp kernels, StringAttr path, ArrayRef<Target> targets);

}  // namespace warpsmith
