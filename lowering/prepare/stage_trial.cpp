#include "lowering/prepare/stage_trial.h"

#include "dialects/fuse/port.h"
#include "lowering/passes.h"
#include "lowering/pipeline.h"
#include "lowering/prepare/stage_editing.h"
#include "lowering/prepare/stage_info.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {
namespace {

/// A copy in which each location points back at its original op. Passes keep locations, so their errors do too.
fuse::KernelOp tracedCopy(fuse::KernelOp kernel) {
  IRMapping copies;
  auto copy = cast<fuse::KernelOp>(kernel->clone(copies));
  kernel.walk([&](Operation* op) { copies.lookup(op)->setLoc(OpaqueLoc::get(op, op->getLoc())); });
  for (BlockArgument input : copy.getBody()->getArguments()) input.setLoc(copy.getLoc());
  return copy;
}

void dropAliases(fuse::KernelOp kernel) {
  SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  for (fuse::Port& port : ports) {
    NamedAttrList attrs(port.attrs);
    attrs.erase("may_alias");
    port.attrs = attrs.getDictionary(kernel.getContext());
  }
  fuse::setPorts(kernel, ports);
}

LogicalResult runPasses(ModuleOp module, function_ref<void(OpPassManager&)> add) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  add(passes);
  return passes.run(module);
}

/// Leaves the stage as a kernel that belongs to no chain.
void keepOnly(ModuleOp module, StringRef name) {
  for (fuse::KernelOp kernel : llvm::make_early_inc_range(module.getOps<fuse::KernelOp>())) {
    const std::optional<StageInfo> stage = StageInfo::of(kernel);
    if (stage ? stage->name != name : isChain(kernel))
      kernel.erase();
    else
      kernel->removeAttr(StageInfo::kAttribute);
  }
}

/// How much shared memory that takes beside a product differs from plan to plan.
bool movesElements(Operation* end) {
  return llvm::any_of(opsBehind(end->getOperands()), [](Operation* op) {
    const auto isPacked = [](Type type) { return llvm::is_contained({4, 6}, fuse::elementBits(type)); };
    if (fuse::isElementwise(op)) return isPacked(op->getOperand(0).getType()) || isPacked(op->getResult(0).getType());
    return fuse::runsOnTiles(op) && !isa<fuse::IotaOp, fuse::BroadcastOp>(op) && !isInMemory(op->getOperand(0));
  });
}

std::string withoutAdvice(StringRef message) { return message.split("; ").first.str(); }

}  // namespace

std::optional<Refusal> tryStage(Operation* end, StringRef arch, Aliases aliases) {
  auto kernel = cast<fuse::KernelOp>(end->getParentOp());
  DenseSet<Operation*> originals;
  kernel.walk([&](Operation* op) { originals.insert(op); });
  std::optional<Refusal> refusal;
  // Other threads may be compiling other kernels, whose diagnostics pass.
  const ScopedDiagnosticHandler handler(kernel.getContext(), [&](Diagnostic& diagnostic) {
    const auto traced = diagnostic.getLocation()->findInstanceOf<OpaqueLoc>();
    Operation* op = traced ? OpaqueLoc::getUnderlyingLocationOrNull<Operation*>(traced) : nullptr;
    if (!originals.contains(op)) return failure();
    if (!refusal && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      refusal = {op == kernel || op == end ? nullptr : op, withoutAdvice(diagnostic.str())};
    return success();
  });

  const fuse::KernelOp copy = tracedCopy(kernel);
  if (aliases == Aliases::Ignored) dropAliases(copy);
  OwningOpRef<ModuleOp> module = ModuleOp::create(copy->getLoc());
  module->push_back(copy);
  if (failed(runPasses(*module, [](OpPassManager& passes) { passes.addPass(createOutlineStages()); }))) return refusal;
  auto stage = dyn_cast<fuse::StageOp>(end);
  keepOnly(*module, stage ? stage.getName() : StringRef(StageInfo::kLast));
  std::ignore =
      runPasses(*module, [&](OpPassManager& passes) { addStageTrialPasses(passes, arch, movesElements(end)); });
  return refusal;
}

}  // namespace warpsmith
