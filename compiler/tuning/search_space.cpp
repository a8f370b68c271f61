// Which schedules are worth timing.
#include "compiler/tuning/search_space.h"

#include "lowering/schedule/matmul/search.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

constexpr int64_t kMostTokens = 32768;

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

/// The plan search's own candidates, each at the sizes for which it lists them.
SearchSpace matmulSpace(Builder b, const matmul::Problem& problem, const matmul::Choices& pins) {
  const bool isContiguous = problem.layout == fuse::GroupLayout::Contiguous;
  const int64_t groups = isContiguous || problem.layout == fuse::GroupLayout::Offsets ? problem.groups : 1;
  SearchSpace space;
  std::map<matmul::Choices, size_t> places;
  for (const int64_t rows : {8, 16, 32, 64, 128, 256, 1024, 4096}) {
    if ((isContiguous && rows < matmul::kUsualGroupAlignment) || (rows > 128 && rows * groups > kMostTokens)) continue;
    space.sizes.push_back(rows * groups);
    for (const matmul::Choices& choices : matmul::tuningCandidates(problem, pins, rows)) {
      const auto [place, isNew] = places.try_emplace(choices, space.candidates.size());
      if (isNew) space.candidates.push_back({toPins(b, choices)});
      space.candidates[place->second].sizes.push_back(rows * groups);
    }
  }
  return space;
}

}  // namespace

FailureOr<SearchSpace> searchSpaceOf(fuse::KernelOp kernel, const Target& target) {
  const Builder builder(kernel.getContext());
  if (scheduleKindOf(kernel) == ScheduleKind::Rows) return rowsSpace(builder);
  if (scheduleKindOf(kernel) != ScheduleKind::Matmul) return SearchSpace();
  const std::unique_ptr<matmul::Study> study = matmul::Study::of(kernel, target);
  if (!study) return failure();
  const FailureOr<matmul::Choices> pins = matmul::pinsOf(study->program());
  if (failed(pins)) return failure();
  return matmulSpace(builder, study->problem(), *pins);
}

}  // namespace warpsmith
