#include "runtime/harness/check_case.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "runtime/harness/rank_run.h"

namespace warpsmith {
namespace {

/// The least regular comes first.
constexpr std::array kIrregularSpacings = {Spacing::Transposed, Spacing::Shifted, Spacing::Padded};

/// A launch that takes a call of its own gets one in so many small cases, or else in one large case.
constexpr int kCasesOfHiddenLaunch = 3;

/// Worth a call for each of its tensors. A larger case would take minutes on the simulator, and show no more.
bool isSmall(const CheckCase& check) {
  constexpr size_t kMostOutputBytes = size_t{256} << 10;
  size_t bytes = 0;
  for (const auto& [name, tensor] : check.expected) bytes += tensor.bytes.size();
  return bytes <= kMostOutputBytes;
}

class CaseRunner {
 public:
  CaseRunner(const Kernel& kernel, const CheckCase& check, const CheckOptions& options)
      : kernel_(kernel), check_(check), options_(options), inPlace_(pairsInPlace(kernel.signature(), check.inputs)) {}

  absl::StatusOr<CaseResult> run(Coverage& coverage) {
    int variants = 0;
    for (uint32_t variant = 0; variant < kernel_.stored().variants()->size(); ++variant) {
      WARPSMITH_TRY_ASSIGN(const bool ran, runVariant(variant));
      variants += ran ? 1 : 0;
    }
    if (variants == 0) {
      // An ordinary launch says best why none would run.
      return invalidArgument(runOnHostTensors(kernel_, check_.inputs, options_.device).status().message());
    }
    WARPSMITH_TRY(runHiddenLaunches(coverage));
    for (const LaunchId id : started_) ++coverage.cases[id];
    return CaseResult{variants, worst_};
  }

 private:
  const std::vector<Argument>& arguments() const { return kernel_.signature().arguments(); }

  /// Returns whether the variant takes the case at all.
  absl::StatusOr<bool> runVariant(uint32_t variant) {
    // Some rows, of FP6 in a GEMM for one, are only taken with padding.
    for (const Spacing usual : {Spacing::Compact, Spacing::Padded}) {
      WARPSMITH_TRY_ASSIGN(const bool isTaken, tryCall(variant, {.usual = usual}));
      if (!isTaken) continue;
      WARPSMITH_TRY(runInPlace(variant, {.usual = usual}));
      if (std::ranges::any_of(arguments(), isOptionalOutput))
        WARPSMITH_TRY(tryCall(variant, {.usual = usual, .withOptionalOutputs = false}).status());
      if (options_.withStrides) WARPSMITH_TRY(runAllIrregular(variant));
      if (!options_.withStrides || !isSmall(check_)) return true;
      for (size_t index = 0; index < arguments().size(); ++index) WARPSMITH_TRY(runOneIrregular(variant, usual, index));
      return true;
    }
    return false;
  }

  /// A variant's ordinary calls leave most launches of its stages and fast paths with an empty grid.
  absl::Status runHiddenLaunches(Coverage& coverage) {
    HostTensors ofOneRank;
    if (kernel_.world() != 0) {
      WARPSMITH_TRY_ASSIGN(ofOneRank, tensorsOfRank(kernel_, check_.inputs, 0));
    }
    const HostTensors& tensors = kernel_.world() != 0 ? ofOneRank : check_.inputs;
    LaunchSet toStart;
    LaunchSet toIterate;
    for (const auto [id, cases] : coverage.cases) {
      if (cases < (isSmall(check_) ? kCasesOfHiddenLaunch : 1) && !started_.contains(id)) toStart.insert(id);
      if (!coverage.iterated.contains(id)) toIterate.insert(id);
    }
    LaunchSearch search(kernel_, options_.traits);
    for (const FoundCall& call : search.cover(tensors, toStart)) {
      WARPSMITH_TRY(tryCall(call.variant, call.arrangement).status());
      WARPSMITH_TRY(runInPlace(call.variant, call.arrangement));
    }
    for (const FoundCall& call : search.cover(tensors, toIterate, Goal::Iterate)) {
      WARPSMITH_TRY(tryCall(call.variant, call.arrangement).status());
      coverage.iterated.insert(call.reached.begin(), call.reached.end());
    }
    return absl::OkStatus();
  }

  absl::Status runAllIrregular(uint32_t variant) {
    for (const Spacing spacing : kIrregularSpacings) {
      WARPSMITH_TRY_ASSIGN(const bool isTaken, tryCall(variant, {.usual = spacing}));
      if (isTaken) return runInPlace(variant, {.usual = spacing});
    }
    return absl::OkStatus();
  }

  absl::Status runInPlace(uint32_t variant, Arrangement arrangement) {
    arrangement.inPlace = inPlace_;
    return inPlace_.empty() ? absl::OkStatus() : tryCall(variant, arrangement).status();
  }

  /// A guard that forgets one tensor shows only while the others pass it. Cases start at different spacings, since one
  /// variant may have a launch for each.
  absl::Status runOneIrregular(uint32_t variant, Spacing usual, size_t index) {
    if (arguments()[index].role == fb::Role::Scalar) return absl::OkStatus();
    const size_t first = std::accumulate(check_.label.begin(), check_.label.end(), index);
    for (size_t i = 0; i < kIrregularSpacings.size(); ++i) {
      const Spacing spacing = kIrregularSpacings[(first + i) % kIrregularSpacings.size()];
      WARPSMITH_TRY_ASSIGN(const bool isTaken, tryCall(variant, {.usual = usual, .exceptions = {{index, spacing}}}));
      if (isTaken) break;
    }
    return absl::OkStatus();
  }

  /// Returns whether the variant takes the call. A wrong output is an error.
  absl::StatusOr<bool> tryCall(uint32_t variant, const Arrangement& arrangement) {
    const absl::StatusOr<HostRunResult> result =
        runOnHostTensors(kernel_, check_.inputs, options_.device, variant, arrangement);
    if (absl::IsInvalidArgument(result.status()) || result.status().code() == kUnsupportedDevice) return false;
    const absl::Status status = result.ok() ? compareOutputs(result->outputs, arrangement) : result.status();
    if (status.ok()) {
      for (const PlannedLaunch& launch : result->launches) started_.insert({variant, launch.index});
      return true;
    }
    return makeError(status.code(), status.message(), " in variant ",
                     kernel_.stored().variants()->Get(variant)->name()->c_str(), arrangement.describe(kernel_));
  }

  /// Keeps each output's worst comparison, or names the first output that is wrong.
  absl::Status compareOutputs(const HostTensors& outputs, const Arrangement& arrangement) {
    for (auto [name, expected] : check_.expected) {
      const auto actual = outputs.find(name);
      if (actual == outputs.end() && !arrangement.withOptionalOutputs) continue;
      if (actual == outputs.end()) return invalidArgument("the kernel has no output ", name);
      if (!check_.bounds.contains(name)) return invalidArgument("the case has no bounds for ", name);
      // A file keeps packed values and scale bytes as u8.
      if (expected.dtype == fb::DType::U8) expected.dtype = actual->second.dtype;
      const Comparison comparison = compareTensors(actual->second, expected, check_.bounds.at(name));
      if (!comparison.failure.empty())
        return invalidArgument(name, comparison.failure.starts_with('[') ? "" : ": ", comparison.failure);
      if (comparison.frobeniusError >= worst_[name].frobeniusError) worst_[name] = comparison;
    }
    return absl::OkStatus();
  }

  const Kernel& kernel_;
  const CheckCase& check_;
  const CheckOptions& options_;
  std::map<size_t, size_t> inPlace_;
  std::map<std::string, Comparison> worst_;
  LaunchSet started_;
};

}  // namespace

absl::StatusOr<CaseResult> runCheckCase(const Kernel& kernel, const CheckCase& check, const CheckOptions& options,
                                        Coverage& coverage) {
  return CaseRunner(kernel, check, options).run(coverage);
}

}  // namespace warpsmith
