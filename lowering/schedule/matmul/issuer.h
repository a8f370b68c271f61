// The issuer: with an atom that sums in tensor memory, one warp starts all MMAs, and the consumers only read them.
//
//     producers --stages--> issuer --accumulators--> consumers
//         └--> consumers --decoded weights--┘
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// Decides on the stages of the rings in tensor memory, or says why the atom cannot take the plan's tile.
llvm::Error fitTensorMemory(const Problem& problem, Plan& plan);
SmallVector<RingDeclaration> tensorRings(const Plan& plan);

/// The k of the weights in one stage of `Rings::decoded`.
int64_t decodedDepth(const Plan& plan);
/// The cursor of the stage of `Rings::decoded` that starts at `k` of a tile's `step`.
Value decodedCursor(const Context& context, const WorkItem& item, Value step, int64_t k);

/// The role.
void issueTiles(const Context& context);

/// In the consumers: waits for a tile's totals, one for each pass.
Values takeTotals(const Context& context, const WorkItem& item);
/// The same where they promote: for the sum of one pass, from `k` of a tile's `step` on.
Value takeSum(const Context& context, const WorkItem& item, Value step, int64_t k, size_t pass);

}  // namespace warpsmith::matmul
