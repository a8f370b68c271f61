// A launch that runs beside the GEMM before it, in the registers which that leaves, and takes each slab of columns
// while it is still in L2.
#pragma once

#include "lowering/schedule/segments/segment_plan.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// Whether the stage before reports its columns, and each of the outputs' needs only the same one of those.
bool canFollow(const ProgramBuilder& program, const SegmentPlan& plan);

LogicalResult addFollowingVariant(ProgramBuilder& program, const SegmentPlan& plan);

}  // namespace warpsmith
