#include "compiler/backend/entry_points.h"

#include "compiler/backend/ptx.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"

namespace warpsmith {
namespace {

bool isKernel(const llvm::GlobalValue& global) {
  const auto* function = llvm::dyn_cast<llvm::Function>(&global);
  return function != nullptr && function->getCallingConv() == llvm::CallingConv::PTX_Kernel;
}

/// MLIR's inline assembly cannot say that a warp must run it together, and LLVM would be free to copy it into branches.
void markAssemblyConvergent(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr || !call->isInlineAsm()) continue;
    if (llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->hasSideEffects()) call->setConvergent();
  }
}

std::string isolate(const llvm::Function& kernel) {
  llvm::ValueToValueMapTy clones;
  const std::unique_ptr<llvm::Module> module =
      llvm::CloneModule(*kernel.getParent(), clones,
                        [&](const llvm::GlobalValue* global) { return global == &kernel || !isKernel(*global); });
  llvm::Value* clone = clones[&kernel];
  for (llvm::GlobalObject& global : llvm::make_early_inc_range(module->global_objects())) {
    global.removeDeadConstantUsers();
    if (&global != clone && global.use_empty()) global.eraseFromParent();
  }
  clone->setName(kEntryPointName);
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*module, stream);
  return bitcode;
}

}  // namespace

mlir::FailureOr<llvm::StringMap<std::string>> translateEntryPoints(mlir::ModuleOp module, llvm::StringRef arch) {
  // Translation takes its default alignments from the data layout.
  mlir::Builder builder(module.getContext());
  module->setAttr(mlir::LLVM::LLVMDialect::getDataLayoutAttrName(), builder.getStringAttr(ptxDataLayout(arch)));
  module->setAttr(mlir::LLVM::LLVMDialect::getTargetTripleAttrName(), builder.getStringAttr(kPtxTriple));
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const std::unique_ptr<llvm::Module> translated = mlir::translateModuleToLLVMIR(module, context, "warpsmith");
  if (translated == nullptr) return mlir::failure();
  llvm::for_each(*translated, markAssemblyConvergent);
  llvm::StringMap<std::string> entryPoints;
  for (const llvm::Function& function : *translated) {
    if (isKernel(function)) entryPoints[function.getName()] = isolate(function);
  }
  return entryPoints;
}

}  // namespace warpsmith
