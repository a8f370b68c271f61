// The scales that Blackwell's instructions apply themselves, on SM100 and on SM120.
#pragma once

#include "lowering/schedule/matmul/plan.h"

namespace warpsmith::matmul {

bool scalesInInstruction(const Problem& problem);

/// Refuses the operands unless the instruction applies their scales, or both have codes of at least `leastBits` whose
/// sums can be promoted. `promotedCodes` names those codes.
llvm::Error checkBlockScales(const Problem& problem, StringRef machine, int64_t leastBits, StringRef promotedCodes);

}  // namespace warpsmith::matmul
