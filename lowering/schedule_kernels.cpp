// schedule-kernels: each fuse.kernel becomes a host.program, and a tile.kernel for each of its launches.
#include "dialects/fuse/collective.h"
#include "lowering/passes.h"
#include "lowering/schedule/schedules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

/// An op that no output depends on must not sway the schedule.
void eraseDeadOps(fuse::KernelOp kernel) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (isOpTriviallyDead(&op)) op.erase();
}

LogicalResult addProgram(fuse::KernelOp kernel, const Target& target, SymbolTable& symbols) {
  hoistSlicesOfProduct(kernel);
  FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  if (failed(sizes)) return failure();
  eraseDeadOps(kernel);
  ProgramBuilder program(kernel, std::move(*sizes), target, symbols);
  switch (scheduleKindOf(kernel)) {
    case ScheduleKind::Rows: return scheduleWithTuning(program, scheduleRows);
    case ScheduleKind::Matmul: return scheduleWithTuning(program, scheduleMatmul);
    case ScheduleKind::Segments: return scheduleSegments(program);
    case ScheduleKind::Sort: return scheduleSort(program);
    case ScheduleKind::Collective: return scheduleCollective(program);
    case ScheduleKind::Stages: break;
  }
  return scheduleStages(program, [&](fuse::KernelOp stage) { return addProgram(stage, target, symbols); });
}

class ScheduleKernels : public TargetPass<ScheduleKernels> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ScheduleKernels)
  using TargetPass::TargetPass;

  [[nodiscard]] StringRef getArgument() const override { return "schedule-kernels"; }
  [[nodiscard]] StringRef getDescription() const override { return "Divide each kernel's work among blocks"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<host::HostDialect, tile::TileDialect, scf::SCFDialect>();
  }

 protected:
  LogicalResult run(ModuleOp module, const Target& target) override {
    SymbolTable symbols(module);
    for (fuse::KernelOp kernel : llvm::to_vector(module.getOps<fuse::KernelOp>())) {
      if (failed(addProgram(kernel, target, symbols))) return failure();
      symbols.erase(kernel);
    }
    return success();
  }
};

}  // namespace

ScheduleKind scheduleKindOf(fuse::KernelOp kernel) {
  if (kernel->hasAttr(fuse::Collective::kAttribute)) return ScheduleKind::Collective;
  if (!kernel.getOps<fuse::StageOp>().empty()) return ScheduleKind::Stages;
  if (!kernel.getOps<fuse::CountingSortOp>().empty()) return ScheduleKind::Sort;
  if (!kernel.getOps<fuse::ScaledMatmulOp>().empty()) return ScheduleKind::Matmul;
  return hasSegments(kernel) ? ScheduleKind::Segments : ScheduleKind::Rows;
}

std::unique_ptr<Pass> createScheduleKernelsPass(const Target& target) {
  return std::make_unique<ScheduleKernels>(target);
}

}  // namespace warpsmith
