// The schedules. A kernel's dominant op picks one, which writes its variants.
#pragma once

#include "lowering/tiling/program_builder.h"

namespace warpsmith {

enum class ScheduleKind : uint8_t { Rows, Segments, Sort, Matmul, Stages, Collective };
ScheduleKind scheduleKindOf(fuse::KernelOp kernel);

/// Calls `schedule` with the pins of each range in the kernel's `tuned` attribute, and then with the kernel's own.
LogicalResult scheduleWithTuning(ProgramBuilder& program, function_ref<LogicalResult(ProgramBuilder&)> schedule);

/// For kernels whose rows are independent: a row stays in the registers of a few lanes, a warp or a block.
LogicalResult scheduleRows(ProgramBuilder& program);

/// For kernels in which each row gathers or reduces a number of items that is known only when they run.
bool hasSegments(fuse::KernelOp kernel);
LogicalResult scheduleSegments(ProgramBuilder& program);

/// For kernels that sort keys into buckets and scatter their rows by the result.
LogicalResult scheduleSort(ProgramBuilder& program);

/// For chains of stages. `schedule` makes the program of one, just before its kernel.
LogicalResult scheduleStages(ProgramBuilder& program, function_ref<LogicalResult(fuse::KernelOp)> schedule);

/// For kernels with a fuse.scaled_matmul. The other ops are its epilogue.
LogicalResult scheduleMatmul(ProgramBuilder& program);
/// Prepares such a kernel, and leaves any other as it is.
void hoistSlicesOfProduct(fuse::KernelOp kernel);

/// For kernels that run on several ranks: the rows schedule, with loads and stores that cross between them.
LogicalResult scheduleCollective(ProgramBuilder& program);

}  // namespace warpsmith
