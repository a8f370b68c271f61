// Which schedules are worth timing.
#include "compiler/tuning/search_space.h"

#include "lowering/passes.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/matmul/search.h"
#include "lowering/schedule/schedules.h"
#include "mlir/Pass/PassManager.h"

namespace warpsmith {
namespace {

constexpr int64_t kMostSize = 8192;

SearchSpace rowsSpace(Builder b) {
  SearchSpace space{.sizes = {16, 128, 1024, 16384}};
  for (const int64_t threads : {4, 8, 16, 32, 64, 128, 256, 512})
    space.candidates.push_back({{{"row_threads", b.getI64IntegerAttr(threads)}}, space.sizes});
  space.candidates.push_back({{{"streaming", b.getBoolAttr(true)}}, space.sizes});
  return space;
}

SmallVector<NamedAttribute> toPins(Builder b, const matmul::Choices& choices) {
  SmallVector<NamedAttribute> pins;
  for (const auto [name, isBoolean] : matmul::scheduleKeys())
    if (choices.contains(name))
      pins.emplace_back(
          name, isBoolean ? Attribute(b.getBoolAttr(choices.isOn(name))) : b.getI64IntegerAttr(choices.get(name, 0)));
  return pins;
}

/// The plan search's own candidates, each at the sizes at which it has a chance.
SearchSpace matmulSpace(Builder b, const matmul::Study& study, const matmul::Choices& pins) {
  const matmul::Problem& problem = study.problem();
  const int64_t leastRows = problem.layout == fuse::GroupLayout::Contiguous ? matmul::kUsualGroupAlignment : 0;
  SearchSpace space;
  SmallVector<int64_t> tokens;
  for (const int64_t each : matmul::searchedSizes(problem)) {
    const int64_t size = study.sizeWith(each);
    const bool isRound = problem.grouping || llvm::isPowerOf2_64(each % 3 == 0 ? each / 3 : each);
    if (!isRound || each < leastRows * problem.groups || (size > kMostSize && each > 128 * problem.groups) ||
        llvm::is_contained(space.sizes, size))
      continue;
    tokens.push_back(each);
    space.sizes.push_back(size);
  }
  std::map<matmul::Choices, size_t> places;
  for (const auto [size, all] : llvm::zip(space.sizes, matmul::tuningCandidates(problem, pins, tokens)))
    for (const matmul::Choices& choices : all) {
      const auto [place, isNew] = places.try_emplace(choices, space.candidates.size());
      if (isNew) space.candidates.push_back({toPins(b, choices)});
      space.candidates[place->second].sizes.push_back(size);
    }
  return space;
}

FailureOr<SearchSpace> spaceOfLaunch(fuse::KernelOp kernel, const Target& target) {
  const Builder builder(kernel.getContext());
  if (scheduleKindOf(kernel) == ScheduleKind::Rows) return rowsSpace(builder);
  if (scheduleKindOf(kernel) != ScheduleKind::Matmul) return SearchSpace();
  const std::unique_ptr<matmul::Study> study = matmul::Study::of(kernel, target);
  if (!study) return failure();
  const FailureOr<matmul::Choices> pins = matmul::pinsOf(study->program());
  if (failed(pins)) return failure();
  return matmulSpace(builder, *study, *pins);
}

}  // namespace

FailureOr<SmallVector<SearchSpace, 1>> searchSpacesOf(fuse::KernelOp kernel, const Target& target) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  module->push_back(kernel.clone());
  PassManager passes(kernel.getContext());
  passes.addNestedPass<fuse::KernelOp>(createCanonicalizeKernels());
  passes.addPass(createOutlineStages());
  if (failed(passes.run(*module))) return failure();

  SmallVector<SearchSpace, 1> spaces;
  for (fuse::KernelOp launch : module->getOps<fuse::KernelOp>()) {
    FailureOr<SearchSpace> space = isChain(launch) ? SearchSpace() : spaceOfLaunch(launch, target);
    if (failed(space)) return failure();
    if (const std::optional<StageInfo> stage = StageInfo::of(launch)) space->stage = stage->name.str();
    if (!space->candidates.empty()) spaces.push_back(std::move(*space));
  }
  return spaces;
}

}  // namespace warpsmith
