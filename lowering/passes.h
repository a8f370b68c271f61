#pragma once

#include "lowering/target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace warpsmith {

std::unique_ptr<Pass> createScheduleKernelsPass(const Target& target);
std::unique_ptr<Pass> createAssignLayoutsPass();
std::unique_ptr<Pass> createDistributeTilesPass(const Target& target);
std::unique_ptr<Pass> createExpandMathPass();
std::unique_ptr<Pass> createConvertToLlvmPass();

/// A pass over a module that depends on the architecture, which it takes as the option `arch`.
template <class Derived>
class TargetPass : public PassWrapper<Derived, OperationPass<ModuleOp>> {
 public:
  explicit TargetPass(const Target& target) { arch_ = target.name.str(); }
  TargetPass(const TargetPass& other) : PassWrapper<Derived, OperationPass<ModuleOp>>(other) {}

 protected:
  virtual LogicalResult run(ModuleOp module, const Target& target) = 0;

 private:
  void runOnOperation() final {
    ModuleOp module = this->getOperation();
    const std::optional<Target> target = Target::find(arch_);
    if (!target) module.emitError() << "unknown architecture '" << arch_.getValue() << "'";
    if (!target || failed(run(module, *target))) this->signalPassFailure();
  }

  Pass::Option<std::string> arch_{*this, "arch", llvm::cl::desc("The architecture, such as sm_90a")};
};

}  // namespace warpsmith
