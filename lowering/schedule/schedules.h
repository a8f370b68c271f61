// The schedules. A kernel's dominant op picks one, which writes its variants.
#pragma once

#include "lowering/tiling/program_builder.h"

namespace warpsmith {

enum class ScheduleKind : uint8_t { Rows, Segments, Sort, Matmul, Stages, Collective };
/// The one that the kernel's ops call for.
ScheduleKind scheduleKindOf(fuse::KernelOp kernel);
/// The same, unless its `schedule_kind` asks for rows in place of segments. Reports ops that cannot share a launch.
FailureOr<ScheduleKind> chosenScheduleOf(fuse::KernelOp kernel);

/// Calls `schedule` with the pins of each range in the kernel's `tuned` attribute, and then with the kernel's own.
LogicalResult scheduleWithTuning(ProgramBuilder& program, function_ref<LogicalResult(ProgramBuilder&)> schedule);

/// For any kernel that needs no other: a row stays in the registers of a few lanes, a warp or a block.
LogicalResult scheduleRows(ProgramBuilder& program);

/// A faster way for kernels that only gather items, reduce them and work on single elements.
LogicalResult scheduleSegments(ProgramBuilder& program);

/// For kernels that sort keys into buckets and scatter their rows by the result.
LogicalResult scheduleSort(ProgramBuilder& program);

/// For kernels with a fuse.matmul or a fuse.scaled_matmul. The other ops are its epilogue.
LogicalResult scheduleMatmul(ProgramBuilder& program);
/// Refuses what that refuses, but is quick: it writes one variant.
LogicalResult scheduleMatmulOnTrial(ProgramBuilder& program);

/// For kernels that run on several ranks: the rows schedule, with loads and stores that cross between them.
LogicalResult scheduleCollective(ProgramBuilder& program);

}  // namespace warpsmith
