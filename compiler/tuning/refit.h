// Fits the GEMM's cost model to timings. See docs/tuning.md.
#pragma once

#include "dialects/mlir.h"
#include "kernels_spec/json/json.h"

namespace warpsmith {

/// Fits the rates of a card to a file of timings, and returns the file that `applyRatesFile` reads. `report` gets how
/// well they rank the plans. With no `rounds`, that is of the rates which the compiler has.
FailureOr<Json> refit(StringAttr timingsPath, int64_t rounds, raw_ostream& report);

}  // namespace warpsmith
