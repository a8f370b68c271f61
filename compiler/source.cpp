#include "compiler/source.h"

#include "compiler/exported_program.h"
#include "dialects/fuse/collective.h"
#include "kernels_spec/ir_limits.h"
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/spec.h"
#include "kernels_spec/text_file.h"
#include "lowering/card.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

namespace warpsmith {
namespace {

/// MLIR lets an op carry any attribute, so a misspelt one would do nothing without a word.
void warnOfUnknownAttributes(fuse::KernelOp kernel) {
  const std::vector<std::string> known = {"auto_stages", "batch_invariant", fuse::Collective::kAttribute.str(),
                                          "schedule", "schedule_kind"};
  for (const NamedAttribute attribute : kernel->getDiscardableAttrs()) {
    const StringRef name = attribute.getName();
    if (name == kSpecAttribute || name == "tuned" || name == Card::kAttribute || llvm::is_contained(known, name))
      continue;
    emitWarning(kernel.getLoc()) << "the attribute " << attribute.getName() << " is ignored; "
                                 << suggestion(name, known);
  }
}

LogicalResult checkKernels(ModuleOp module, StringAttr file) {
  if (module.getBody()->empty()) return emitError(fileLocation(file)) << "the file holds no fuse.kernel";
  for (Operation& op : *module.getBody()) {
    auto kernel = dyn_cast<fuse::KernelOp>(op);
    if (!kernel) return op.emitError() << "expected a fuse.kernel, but found " << op.getName();
    if (const std::string fault = kernelNameFault(kernel.getSymName()); !fault.empty()) return op.emitError(fault);
    warnOfUnknownAttributes(kernel);
  }
  return success();
}

OwningOpRef<ModuleOp> kernelsFromExportedProgram(StringAttr path) {
  llvm::Expected<std::string> text = translateExportedProgram(path);
  if (text) return kernelsFromIr(*text, path);
  emitError(fileLocation(path)) << llvm::toString(text.takeError());
  return nullptr;
}

}  // namespace

OwningOpRef<ModuleOp> kernelsFromSpec(const Json& spec, StringAttr file) {
  OwningOpRef<ModuleOp> module = buildKernels(spec, file);
  if (!module || failed(verify(*module))) return nullptr;
  return module;
}

OwningOpRef<ModuleOp> kernelsFromIr(StringRef text, StringAttr file) {
  if (failed(checkIrLimits(text, file))) return nullptr;
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text.str(), file.getContext(), file);
  if (!module || failed(checkKernels(*module, file))) return nullptr;
  // IR from `--emit fuse` may have been edited, and then no longer computes what its entry says.
  for (Operation& kernel : *module->getBody()) kernel.removeAttr(kSpecAttribute);
  return module;
}

OwningOpRef<ModuleOp> kernelsFromFile(Session& session, StringRef name) {
  const StringAttr path = session.text(name);
  if (name.ends_with_insensitive(".pt2")) return kernelsFromExportedProgram(path);
  const FailureOr<std::string> text = readTextFile(path);
  if (failed(text)) return nullptr;
  const StringRef start = StringRef(*text).ltrim();
  const bool looksLikeIr = start.starts_with("module") || (!start.starts_with("{") && start.contains("fuse.kernel"));
  if (name.ends_with_insensitive(".mlir") || (looksLikeIr && !name.ends_with_insensitive(".json"))) {
    session.quoteFrom(path, *text);
    return kernelsFromIr(*text, path);
  }
  const FailureOr<Json> spec = parseJson(*text, path);
  if (failed(spec)) return nullptr;
  return kernelsFromSpec(*spec, path);
}

}  // namespace warpsmith
