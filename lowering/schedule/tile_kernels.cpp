// tile-kernels: each fuse.kernel but a chain becomes a host.program, and a tile.kernel for each of its launches.
#include "lowering/passes.h"
#include "lowering/prepare/canonicalize.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/schedules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {

#define GEN_PASS_DEF_TILEKERNELS
#include "lowering/passes.pass-decls.inc"

namespace {

LogicalResult schedule(ProgramBuilder& program, ScheduleKind kind, bool isTrial) {
  switch (kind) {
    case ScheduleKind::Rows: return scheduleWithTuning(program, scheduleRows);
    case ScheduleKind::Matmul: return scheduleWithTuning(program, isTrial ? scheduleMatmulOnTrial : scheduleMatmul);
    // It is slow to write, and no architecture refuses it.
    case ScheduleKind::Segments: return isTrial ? success() : scheduleWithTuning(program, scheduleSegments);
    case ScheduleKind::Sort: return scheduleSort(program);
    case ScheduleKind::Collective: return scheduleCollective(program);
    case ScheduleKind::Stages: llvm_unreachable("join-stages makes the program of a chain");
  }
}

LogicalResult addProgram(fuse::KernelOp kernel, const Target& target, SymbolTable& symbols, bool isTrial) {
  const FailureOr<ScheduleKind> kind = chosenScheduleOf(kernel);
  FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  if (failed(kind) || failed(sizes)) return failure();
  // Now that the sizes are known, the dead ops that were kept for their sake can go.
  eraseDeadOps(kernel);
  ProgramBuilder program(kernel, std::move(*sizes), target, symbols);
  if (const Attribute stage = kernel->getAttr(StageInfo::kAttribute))
    program.op()->setAttr(StageInfo::kAttribute, stage);
  return schedule(program, *kind, isTrial);
}

struct TileKernels : impl::TileKernelsBase<TileKernels> {
  using Base::Base;

  void runOnOperation() override {
    const FailureOr<Target> target = targetNamed(arch, getOperation());
    if (failed(target)) return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (fuse::KernelOp kernel : llvm::to_vector(getOperation().getOps<fuse::KernelOp>())) {
      if (isChain(kernel)) continue;
      if (failed(addProgram(kernel, *target, symbols, trial))) return signalPassFailure();
      symbols.erase(kernel);
    }
  }
};

}  // namespace
}  // namespace warpsmith
