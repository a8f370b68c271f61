#include "compiler/session.h"

#include "compiler/progress.h"
#include "dialects/registry.h"
#include "lowering/pipeline.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "runtime/core/printable.h"

namespace warpsmith {

DialectRegistry compilerDialects() {
  DialectRegistry registry;
  registerDialects(registry);
  registerLoweringDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  return registry;
}

Session::Session(unsigned jobs)
    : threads_(llvm::hardware_concurrency(jobs)), context_(compilerDialects(), MLIRContext::Threading::DISABLED) {
  context_.setThreadPool(threads_);
  context_.loadAllAvailableDialects();
  context_.printOpOnDiagnostic(false);
  context_.getDiagEngine().registerHandler([this](Diagnostic& diagnostic) {
    Progress::erase();
    llvm::errs() << printableLines(formatMessage(diagnostic, sources_));
  });
}

}  // namespace warpsmith
