// choose-schedules. A product, a sort or an exchange between ranks brings its own schedule. Any other kernel can take
// the rows schedule, and takes the segments one where that fits.
#include "dialects/fuse/collective.h"
#include "lowering/analysis/legality.h"
#include "lowering/passes.h"
#include "lowering/prepare/expand_shorthands.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/schedules.h"
#include "lowering/schedule/segments/segment_plan.h"

namespace warpsmith {

#define GEN_PASS_DEF_CHOOSESCHEDULES
#include "lowering/passes.pass-decls.inc"

namespace {

constexpr StringLiteral kAttribute = "schedule_kind";
constexpr std::array<StringLiteral, 6> kNames = {"rows", "segments", "sort", "matmul", "stages", "collective"};

StringRef nameOf(ScheduleKind kind) { return kNames.at(static_cast<size_t>(kind)); }

SmallVector<Value> liveValues(fuse::KernelOp kernel) {
  return valuesBehind(kernel.getBody()->getTerminator()->getOperands());
}

struct ChooseSchedules : impl::ChooseSchedulesBase<ChooseSchedules> {
  void runOnOperation() override {
    fuse::KernelOp kernel = getOperation();
    const FailureOr<ScheduleKind> kind = chosenScheduleOf(kernel);
    if (failed(kind)) return signalPassFailure();
    kernel->setAttr(kAttribute, StringAttr::get(&getContext(), nameOf(*kind)));
  }
};

}  // namespace

ScheduleKind scheduleKindOf(fuse::KernelOp kernel) {
  if (isChain(kernel)) return ScheduleKind::Stages;
  if (kernel->hasAttr(fuse::Collective::kAttribute)) return ScheduleKind::Collective;
  for (const Value value : liveValues(kernel)) {
    if (value.getDefiningOp<fuse::CountingSortOp>()) return ScheduleKind::Sort;
    if (value.getDefiningOp<fuse::ProductOp>()) return ScheduleKind::Matmul;
  }
  const FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  return succeeded(sizes) && SegmentPlan::make(kernel, *sizes) ? ScheduleKind::Segments : ScheduleKind::Rows;
}

FailureOr<ScheduleKind> chosenScheduleOf(fuse::KernelOp kernel) {
  for (Operation& op : *kernel.getBody())
    if (isShorthand(&op)) return op.emitOpError() << "has no schedule; run canonicalize-kernels first";
  if (!isChain(kernel) && failed(verifyOneAnchor(liveValues(kernel)))) return failure();
  const ScheduleKind kind = scheduleKindOf(kernel);
  const Attribute given = kernel->getAttr(kAttribute);
  const auto names = [&](ScheduleKind each) { return given == StringAttr::get(kernel.getContext(), nameOf(each)); };
  if (!given || names(kind)) return kind;
  if (kind == ScheduleKind::Segments && names(ScheduleKind::Rows)) return ScheduleKind::Rows;
  return kernel.emitOpError() << "has the " << kAttribute << " " << given << ", but needs \"" << nameOf(kind) << "\"";
}

}  // namespace warpsmith
