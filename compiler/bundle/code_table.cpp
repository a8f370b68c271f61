#include "compiler/bundle/code_table.h"

#include "compiler/backend/ptx.h"
#include "compiler/backend/register_split.h"
#include "compiler/progress.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/Threading.h"

namespace warpsmith {
namespace {

constexpr size_t kLongestNameInSymbol = 64;

}  // namespace

uint32_t CodeTable::add(host::LaunchOp launch, StringRef arch, std::string bitcode) {
  const auto [entry, isNew] = indices_.try_emplace({arch, std::move(bitcode)}, entryPoints_.size());
  if (isNew) {
    auto variant = launch->getParentOfType<host::VariantOp>();
    host::ProgramOp program = variant.getParentOp();
    // A kernel with stages has one variant, whose name says nothing.
    const std::string part =
        launch.getStage().empty()
            ? variant.getName().str()
            : (launch.getStage().take_front(kLongestNameInSymbol) + " " + launch.getStageVariant()).str();
    const std::string description =
        (program.getName().take_front(kLongestNameInSymbol) + " " + part + " " + arch).str();
    entryPoints_.push_back({arch, entry->first.second, claimSymbol(description), part, program.getLoc()});
  }
  return entry->second;
}

/// A kernel's name is any text, so only its letters and digits are borrowed, to help in a profiler.
std::string CodeTable::claimSymbol(const std::string& description) {
  std::string stem = "ws_";
  for (const char c : description) {
    if (llvm::isAlnum(c) || stem.back() != '_') stem += llvm::isAlnum(c) ? llvm::toLower(c) : '_';
  }
  std::string symbol = stem;
  for (int copy = 2; !symbols_.insert(symbol).second; ++copy) symbol = stem + "_" + std::to_string(copy);
  return symbol;
}

LogicalResult CodeTable::assemble(const EntryPoint& entry, const Ptxas& ptxas, bool strict, fb::CodeT& code) {
  const std::string subject = "the variant \"" + entry.variant + "\" for " + entry.arch.str() + " ";
  llvm::Expected<Assembly> assembly = assembleWithBestSplit(ptxas, code.ptx, entry.arch);
  if (!assembly) return emitError(entry.location) << subject << "has no cubin: " << toString(assembly.takeError());
  PtxasReport& report = assembly->report;
  if (assembly->cubin.empty()) {
    report.concerns.push_back("has PTX but no cubin, because " + ptxas.path() + " is too old for it");
  } else {
    code.cubin.assign(assembly->cubin.begin(), assembly->cubin.end());
    code.cubin_cuda_version = assembly->cudaVersion;
    code.registers = report.registers;
    code.stack_bytes = report.stackBytes;
    code.spill_bytes = report.spillBytes;
  }
  for (const std::string& concern : report.concerns) {
    (strict ? emitError(entry.location) : emitWarning(entry.location)) << subject << concern;
  }
  return success(!strict || report.concerns.empty());
}

FailureOr<std::vector<std::unique_ptr<fb::CodeT>>> CodeTable::compile(MLIRContext* context, const Ptxas* ptxas,
                                                                      bool strict) const {
  std::vector<std::unique_ptr<fb::CodeT>> codes(entryPoints_.size());
  Progress progress("compiling entry points", codes.size());
  const auto compileOne = [&](size_t index) -> LogicalResult {
    const EntryPoint& entry = entryPoints_[index];
    llvm::Expected<Ptx> ptx = emitPtx(entry.bitcode, entry.symbol, entry.arch);
    if (!ptx) return emitError(entry.location) << toString(ptx.takeError());
    fb::CodeT& code = *(codes[index] = std::make_unique<fb::CodeT>());
    code.symbol = entry.symbol;
    code.ptx = std::move(ptx->text);
    code.ptx_version = ptx->version;
    if (ptxas != nullptr && failed(assemble(entry, *ptxas, strict, code))) return failure();
    progress.advance();
    return success();
  };
  if (failed(failableParallelForEachN(context, 0, codes.size(), compileOne))) return failure();
  return codes;
}

}  // namespace warpsmith
