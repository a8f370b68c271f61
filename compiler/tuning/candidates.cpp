// A candidate is an ordinary kernel: a copy of the user's, with more of its schedule pinned.
#include "compiler/pipeline.h"
#include "compiler/progress.h"
#include "compiler/tuning/identity.h"
#include "compiler/tuning/search_space.h"
#include "compiler/tuning/tuning.h"
#include "compiler/verify/sample.h"
#include "dialects/fuse/size_analysis.h"
#include "kernels_spec/spec.h"
#include "lowering/prepare/stage_info.h"

namespace warpsmith {
namespace {

/// How `tune` fills an integer input so that the work is spread evenly: element i is `from` + `step` * (i / `run`).
/// With a run of 0 it is drawn from `from` up to `from` + `step`.
FailureOr<Json> evenFill(const fuse::Port& port, const reference::Sizes& sizes) {
  const FailureOr<reference::Distribution> drawn = distributionOf(port, sizes);
  if (failed(drawn)) return failure();
  const auto [low, high] = drawn->range.value_or(std::pair(0.0, 0.0));
  const int64_t last = fuse::rankOf(port.value) - 1;
  const int64_t known = fuse::shapeOf(port.value)[last];
  const auto count = static_cast<double>(ShapedType::isDynamic(known) ? sizes.at(port.sizeName(last).symbol) : known);
  if (drawn->sorted)
    return Json::object({{"from", low}, {"step", (high - low) / std::max(count - 1, 1.0)}, {"run", 1}});
  const bool countsRows = llvm::any_of(port.value.getUsers(), llvm::IsaPred<fuse::ProductOp>);
  if (drawn->run == 1 && !countsRows)
    return Json::object({{"from", std::max(low, 0.0)}, {"step", high + 1 - std::max(low, 0.0)}, {"run", 0}});
  if (drawn->run == 1) return Json::object({{"from", high}, {"step", 0}, {"run", 1}});
  return Json::object({{"from", low},
                       {"step", (high - low + 1) / std::ceil(count / static_cast<double>(drawn->run))},
                       {"run", drawn->run}});
}

FailureOr<Json> trialsOf(fuse::KernelOp kernel, ArrayRef<int64_t> sizes) {
  const SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  Json trials = Json::list();
  for (const int64_t size : sizes) {
    reference::Sizes named;
    for (const fuse::Port& port : ports)
      for (const int64_t dim : fuse::dynamicDims(port.value)) named[port.sizeName(dim).symbol] = size;
    Json fills = Json::object();
    for (const fuse::Port& port : ports) {
      if (port.isOutput || port.isOptional() || !port.has("sample") || !getElementTypeOrSelf(port.type).isInteger(32))
        continue;
      const FailureOr<Json> fill = evenFill(port, named);
      if (failed(fill)) return failure();
      fills.set(port.name, *fill);
    }
    trials.items.push_back(Json::object({{"size", size}, {"fill", fills}}));
  }
  return trials;
}

/// The pins of the last stage, as those of a kernel without any, have no key around them.
bool isNested(StringRef stage) { return !stage.empty() && stage != StageInfo::kLast; }

Json toJson(StringRef stage, ArrayRef<NamedAttribute> pins) {
  Json object = Json::object();
  for (const NamedAttribute pin : pins) {
    const auto flag = dyn_cast<BoolAttr>(pin.getValue());
    object.set(pin.getName(), flag ? Json(flag.getValue()) : Json(cast<IntegerAttr>(pin.getValue()).getInt()));
  }
  return isNested(stage) && !pins.empty() ? Json::object({{stage.str(), object}}) : object;
}

/// Null if the pins contradict the user's, or make no schedule on this target.
OwningOpRef<fuse::KernelOp> withPins(fuse::KernelOp kernel, StringRef stage, ArrayRef<NamedAttribute> pins,
                                     const Target& target) {
  NamedAttrList all(kernel.getScheduleAttr());
  NamedAttrList ofStage(dyn_cast_if_present<DictionaryAttr>(isNested(stage) ? all.get(stage) : Attribute()));
  for (const NamedAttribute pin : pins)
    if (const Attribute own = (isNested(stage) ? ofStage : all).set(pin.getName(), pin.getValue());
        own && own != pin.getValue())
      return nullptr;
  if (isNested(stage)) all.set(stage, ofStage.getDictionary(kernel.getContext()));
  OwningOpRef<fuse::KernelOp> pinned = kernel.clone();
  pinned->setScheduleAttr(all.getDictionary(kernel.getContext()));

  const ScopedDiagnosticHandler quiet(kernel.getContext(), [](Diagnostic&) { return success(); });
  OwningOpRef<ModuleOp> trial = ModuleOp::create(kernel.getLoc());
  trial->push_back(pinned->clone());
  return succeeded(lower(*trial, target, Level::Tile)) ? std::move(pinned) : nullptr;
}

LogicalResult addCandidates(fuse::KernelOp kernel, const Json& identity, const SearchSpace& space,
                            const Target& target) {
  OpBuilder builder(kernel);
  const std::string name = kernel.getSymName().str() + (space.stage.empty() ? "" : "." + space.stage);
  int64_t count = 0;
  auto add = [&](fuse::KernelOp copy, ArrayRef<NamedAttribute> pins, ArrayRef<int64_t> sizes) {
    const FailureOr<Json> trials = trialsOf(kernel, sizes);
    if (failed(trials)) return failure();
    const Json about = Json::object({{"op", "candidate"},
                                     {"for", name},
                                     {"spec", identity},
                                     {"schedule", toJson(space.stage, pins)},
                                     {"trials", *trials}});
    copy.setSymName(name + "#" + std::to_string(count++));
    copy->setAttr(kSpecAttribute, builder.getStringAttr(about.compact()));
    builder.insert(copy);
    return success();
  };
  if (failed(add(kernel.clone(), {}, space.sizes))) return failure();
  for (const ScheduleCandidate& candidate : space.candidates) {
    OwningOpRef<fuse::KernelOp> pinned = withPins(kernel, space.stage, candidate.pins, target);
    if (pinned && failed(add(pinned.release(), candidate.pins, candidate.sizes))) return failure();
  }
  return success();
}

}  // namespace

LogicalResult replaceByCandidates(ModuleOp kernels, const Target& target) {
  const auto originals = llvm::to_vector(kernels.getOps<fuse::KernelOp>());
  Progress progress("listing candidates", originals.size());
  SmallVector<Json> seen;
  for (fuse::KernelOp kernel : originals) {
    const Json identity = tuningIdentity(kernel);
    const auto spaces = searchSpacesOf(kernel, target);
    if (failed(spaces)) return failure();
    // Another schedule may add in another order.
    if (!spaces->empty() && !kernel.getBatchInvariant() && !llvm::is_contained(seen, identity)) {
      seen.push_back(identity);
      for (const SearchSpace& space : *spaces)
        if (failed(addCandidates(kernel, identity, space, target))) return failure();
    }
    kernel.erase();
    progress.advance();
  }
  if (!seen.empty()) return success();
  return emitError(kernels.getLoc())
         << "no kernel here can be tuned: only row-wise launches and GEMMs can, unless they are batch_invariant";
}

}  // namespace warpsmith
