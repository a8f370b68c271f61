// The schedules. A kernel's dominant op picks one, which writes its variants.
#pragma once

#include "lowering/schedule/program_builder.h"

namespace warpsmith {

/// For kernels whose rows are independent: a row stays in the registers of a few lanes, a warp or a block.
LogicalResult scheduleRows(ProgramBuilder& program);

}  // namespace warpsmith
