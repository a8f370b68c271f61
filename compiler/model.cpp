#include "compiler/model.h"

#include "compiler/source.h"
#include "lowering/pipeline.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

std::string obstacleTo(const Json& entry, StringAttr file, const Target& target) {
  std::string obstacle;
  const ScopedDiagnosticHandler handler(file.getContext(), [&](Diagnostic& diagnostic) {
    if (!obstacle.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error) return;
    const auto path = diagnostic.getLocation()->findInstanceOf<NameLoc>();
    const StringRef key = path ? path.getName().getValue().split('.').second : "";
    obstacle = (key.empty() ? "" : key.str() + ": ") + diagnostic.str();
  });
  const OwningOpRef<ModuleOp> kernels = kernelsFromSpec(Json::object({{"kernels", Json::list({entry})}}), file);
  PassManager passes(file.getContext());
  passes.enableVerifier(false);
  addTrialPasses(passes, target.name);
  if (kernels) std::ignore = passes.run(*kernels);
  return obstacle;
}

}  // namespace

FailureOr<Plan> planFor(StringAttr path, Parallelism parallelism, ArrayRef<Target> targets) {
  const FailureOr<Checkpoint> checkpoint = readCheckpoint(path);
  if (failed(checkpoint)) return failure();
  std::vector<Architecture> architectures;
  for (const Target& target : targets) architectures.push_back({target.name.str(), target.hasFp4AndFp6Conversions()});
  return planModel(*checkpoint, parallelism, architectures, [&](const Json& entry, StringRef arch) {
    return obstacleTo(entry, checkpoint->file,
                      *llvm::find_if(targets, [&](const Target& each) { return each.name == arch; }));
  });
}

}  // namespace warpsmith
