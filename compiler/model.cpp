#include "compiler/model.h"

#include "compiler/pipeline.h"
#include "compiler/source.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

/// Scheduling is where a target refuses a kernel, and is quick beside what follows it.
std::string obstacleTo(const Json& entry, StringAttr file, ArrayRef<Target> targets) {
  std::string obstacle;
  const ScopedDiagnosticHandler handler(file.getContext(), [&](Diagnostic& diagnostic) {
    if (!obstacle.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error) return;
    const auto path = diagnostic.getLocation()->findInstanceOf<NameLoc>();
    const StringRef key = path ? path.getName().getValue().split('.').second : "";
    obstacle = (key.empty() ? "" : key.str() + ": ") + diagnostic.str();
  });
  OwningOpRef<ModuleOp> kernels = kernelsFromSpec(Json::object({{"kernels", Json::list({entry})}}), file);
  for (const Target& target : targets) {
    if (!obstacle.empty()) break;
    const OwningOpRef<ModuleOp> copy = kernels->clone();
    std::ignore = lower(*copy, target, Level::Tile);
  }
  return obstacle;
}

}  // namespace

FailureOr<Plan> planFor(StringAttr path, Parallelism parallelism, ArrayRef<Target> targets) {
  const FailureOr<ModelConfig> model = readModelConfig(path);
  if (failed(model)) return failure();
  return planModel(*model, parallelism, [&](const Json& entry) { return obstacleTo(entry, model->file, targets); });
}

}  // namespace warpsmith
