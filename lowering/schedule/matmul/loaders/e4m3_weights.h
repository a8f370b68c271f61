// Feeds the requantised mainloop: MXFP4 weights as e4m3 in the workspace, with one f32 scale for each row.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// Those weights as an operand, if the problem is one that they can serve.
std::optional<Operand> findRequantisedWeights(ProgramBuilder& host, const Problem& problem);

/// Of the codes and the scales.
int64_t requantisedBytes(const Problem& problem);

/// Adds the launch that writes them, and every repair flag.
LogicalResult addRequantisingLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan);

}  // namespace warpsmith::matmul
