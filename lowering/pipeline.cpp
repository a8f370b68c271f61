#include "lowering/pipeline.h"

#include "lowering/passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

namespace warpsmith {
namespace {

#define GEN_PASS_REGISTRATION
#include "lowering/passes.pass-decls.inc"

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The architecture"),
                           llvm::cl::init(TileKernelsOptions().arch)};
};

void registerPipeline(StringRef name, StringRef description, void (*add)(OpPassManager&, StringRef)) {
  PassPipelineRegistration<PipelineOptions>(
      name, description, [add](OpPassManager& passes, const PipelineOptions& options) { add(passes, options.arch); });
}

/// For a kernel whose stages are cut.
void addOutliningPasses(OpPassManager& passes) {
  passes.addPass(createSplitLongRows());
  passes.addPass(createOutlineStages());
  // What a stage reads from the one before is now an input, towards which slices move.
  passes.addNestedPass<fuse::KernelOp>(createCanonicalizeKernels());
  passes.addNestedPass<fuse::KernelOp>(createChooseSchedules());
}

void addPreparingPasses(OpPassManager& passes, StringRef arch) {
  passes.addNestedPass<fuse::KernelOp>(createCanonicalizeKernels());
  passes.addNestedPass<fuse::KernelOp>(createChunkScans());
  passes.addPass(createCutStages({.arch = arch.str()}));
  addOutliningPasses(passes);
}

void addLayoutPasses(OpPassManager& passes) {
  OpPassManager& kernels = passes.nest<tile::KernelOp>();
  kernels.addPass(createCSEPass());
  kernels.addPass(createSinkWaits());
  kernels.addPass(createAssignLayouts());
  kernels.addPass(createCSEPass());
}

void addSchedulingPasses(OpPassManager& passes, StringRef arch) {
  addPreparingPasses(passes, arch);
  passes.addPass(createTileKernels({.arch = arch.str()}));
  passes.addPass(createJoinStages());
  passes.addNestedPass<host::ProgramOp>(createFlattenChoices());
}

}  // namespace

void addTrialPasses(OpPassManager& passes, StringRef arch) {
  addPreparingPasses(passes, arch);
  passes.addPass(createTileKernels({.arch = arch.str(), .trial = true}));
}

void addStageTrialPasses(OpPassManager& passes, StringRef arch, bool triesAllPlans) {
  addOutliningPasses(passes);
  passes.addPass(createTileKernels({.arch = arch.str(), .trial = !triesAllPlans}));
  addLayoutPasses(passes);
  passes.addPass(createDistributeTiles({.arch = arch.str()}));
}

void addFuseToTilePasses(OpPassManager& passes, StringRef arch) {
  addSchedulingPasses(passes, arch);
  passes.addNestedPass<host::ProgramOp>(createCSEPass());
  addLayoutPasses(passes);
}

void addTileToLlvmPasses(OpPassManager& passes, StringRef arch) {
  passes.addPass(createDistributeTiles({.arch = arch.str()}));
  OpPassManager& entries = passes.nest<LLVM::LLVMFuncOp>();
  entries.addPass(createCSEPass());
  entries.addPass(createExpandMath());
  entries.addPass(createConvertThreadsToLlvm());
}

void registerLoweringDialects(DialectRegistry& registry) {
  OpPassManager passes;
  addFuseToTilePasses(passes, {});
  addTileToLlvmPasses(passes, {});
  passes.getDependentDialects(registry);
}

void registerPassesAndPipelines() {
  registerLoweringPasses();
  registerPipeline("schedule-kernels", "Turn each kernel into a host program and its launches", addSchedulingPasses);
  registerPipeline("fuse-to-tile", "Schedule kernels and assign layouts", addFuseToTilePasses);
  registerPipeline("tile-to-llvm", "Lower tile kernels to LLVM and NVVM", addTileToLlvmPasses);
}

}  // namespace warpsmith
