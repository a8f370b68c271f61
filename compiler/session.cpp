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
    const std::string message = formatMessage(diagnostic, sources_);
    // Each architecture makes the same remarks.
    if (diagnostic.getSeverity() == DiagnosticSeverity::Remark && !remarks_.insert(message).second) return;
    Progress::erase();
    llvm::errs() << printableLines(message);
  });
}

}  // namespace warpsmith
