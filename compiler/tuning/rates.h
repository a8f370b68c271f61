// The two ends of refitting the GEMM's cost model: timings come in, and rates go out and come back. See docs/tuning.md.
#pragma once

#include "kernels_spec/json/json.h"
#include "lowering/target.h"
#include "mlir/IR/BuiltinOps.h"

namespace warpsmith {

/// Fits the rates of a card to a file of timings, and returns the file that `applyRatesFile` reads. `report` gets how
/// well they rank the plans. With no `rounds`, that is of the rates which the compiler has.
FailureOr<Json> refit(StringAttr timingsPath, int64_t rounds, raw_ostream& report);

/// Gives every kernel the file's card as an attribute.
LogicalResult applyRatesFile(ModuleOp kernels, StringAttr path, ArrayRef<Target> targets);

}  // namespace warpsmith
