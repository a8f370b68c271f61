#include "compiler/backend/ptx.h"

#include "compiler/backend/entry_points.h"
#include "compiler/backend/ptx_version.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace warpsmith {
namespace {

const llvm::Target& initializeTarget() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // 32-bit shared addresses save a register each. LLVM offers them only as a global option.
  constexpr llvm::StringLiteral kShortPointers = "nvptx-short-ptr";
  llvm::cl::getRegisteredOptions()[kShortPointers]->addOccurrence(0, kShortPointers, "true");
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(llvm::Triple(kPtxTriple), error);
  if (target == nullptr) llvm::reportFatalUsageError(error.c_str());
  return *target;
}

std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef arch, llvm::StringRef features) {
  static const llvm::Target& target = initializeTarget();
  // The default options fuse a multiply and an add only where the IR allows it, so every variant rounds alike.
  return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
      llvm::Triple(kPtxTriple), arch, features, {}, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  // The lowering has chosen every vector. More of them only add packing instructions.
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = false;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O3).run(module, modules);
}

}  // namespace

std::string ptxDataLayout(llvm::StringRef arch) {
  return makeMachine(arch, "")->createDataLayout().getStringRepresentation();
}

llvm::Expected<Ptx> emitPtx(llvm::StringRef bitcode, llvm::StringRef symbol, llvm::StringRef arch) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Expected<std::unique_ptr<llvm::Module>> parsed = llvm::parseBitcodeFile({bitcode, "warpsmith"}, context);
  if (!parsed) return parsed.takeError();
  llvm::Module& module = **parsed;
  module.getFunction(kEntryPointName)->setName(symbol);

  const int version = lowestPtxVersion(module, arch);
  const std::unique_ptr<llvm::TargetMachine> machine = makeMachine(arch, "+ptx" + std::to_string(version));
  optimize(module, *machine);

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
    return llvm::createStringError("this build of LLVM cannot write PTX");
  }
  passes.run(module);
  return Ptx{text.str().str(), version};
}

}  // namespace warpsmith
