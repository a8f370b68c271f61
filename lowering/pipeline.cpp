#include "lowering/pipeline.h"

#include "lowering/passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

namespace warpsmith {
namespace {

Target defaultTarget() { return *Target::find("sm_90a"); }

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The architecture"),
                           llvm::cl::init(defaultTarget().name.str())};
};

void registerPipeline(StringRef name, StringRef description, void (*add)(OpPassManager&, const Target&)) {
  // The passes check the name, and take the rest of the target from it.
  PassPipelineRegistration<PipelineOptions>(name, description,
                                            [add](OpPassManager& passes, const PipelineOptions& options) {
                                              add(passes, Target{.name = options.arch.getValue()});
                                            });
}

}  // namespace

void addFuseToTilePasses(OpPassManager& passes, const Target& target) {
  passes.addPass(createScheduleKernelsPass(target));
  passes.nest("host.program").addPass(createCSEPass());
  OpPassManager& kernels = passes.nest("tile.kernel");
  kernels.addPass(createCSEPass());
  kernels.addPass(createAssignLayoutsPass());
  kernels.addPass(createCSEPass());
}

void addTileToLlvmPasses(OpPassManager& passes, const Target& target) {
  passes.addPass(createDistributeTilesPass(target));
  OpPassManager& entries = passes.nest("llvm.func");
  entries.addPass(createCSEPass());
  entries.addPass(createExpandMathPass());
  entries.addPass(createConvertToLlvmPass());
}

void registerLoweringDialects(DialectRegistry& registry) {
  OpPassManager passes;
  addFuseToTilePasses(passes, defaultTarget());
  addTileToLlvmPasses(passes, defaultTarget());
  passes.getDependentDialects(registry);
}

void registerLoweringPasses() {
  registerPass([] { return createScheduleKernelsPass(defaultTarget()); });
  registerPass(createAssignLayoutsPass);
  registerPass([] { return createDistributeTilesPass(defaultTarget()); });
  registerPass(createExpandMathPass);
  registerPass(createConvertToLlvmPass);
  registerPipeline("fuse-to-tile", "Schedule kernels and assign layouts", addFuseToTilePasses);
  registerPipeline("tile-to-llvm", "Lower tile kernels to LLVM and NVVM", addTileToLlvmPasses);
}

}  // namespace warpsmith
