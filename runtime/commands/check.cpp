#include "runtime/commands/check.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"

namespace warpsmith {
namespace {

/// The least regular comes first.
constexpr std::array kIrregularSpacings = {Spacing::Transposed, Spacing::Shifted, Spacing::Padded};

/// Worth a call for each of its tensors. A larger case would take minutes on the simulator, and show no more.
bool isSmall(const CheckCase& check) {
  constexpr size_t kMostOutputBytes = size_t{256} << 10;
  size_t bytes = 0;
  for (const auto& [name, tensor] : check.expected) bytes += tensor.bytes.size();
  return bytes <= kMostOutputBytes;
}

class CaseRunner {
 public:
  CaseRunner(const Kernel& kernel, const CheckCase& check, DLDevice device, bool withStrides)
      : kernel_(kernel),
        check_(check),
        device_(device),
        withStrides_(withStrides),
        inPlace_(pairsInPlace(kernel.signature(), check.inputs)) {}

  /// Returns the worst errors as text, or the first fault.
  absl::StatusOr<std::string> run() {
    int variants = 0;
    for (uint32_t variant = 0; variant < kernel_.stored().variants()->size(); ++variant) {
      WARPSMITH_TRY_ASSIGN(const bool ran, runVariant(variant));
      variants += ran ? 1 : 0;
    }
    // An ordinary launch says best why none would run.
    if (variants == 0) return invalidArgument(runOnHostTensors(kernel_, check_.inputs, device_).status().message());
    std::string errors = absl::StrCat(variants, variants == 1 ? " variant: " : " variants:");
    for (const auto& [name, comparison] : worst_) {
      absl::StrAppend(&errors, "  ", name, " ",
                      comparison.maxAbsoluteError == 0 ? "exact" : absl::StrFormat("%.1e", comparison.frobeniusError));
      if (comparison.uncheckedShare >= 0.005)
        absl::StrAppendFormat(&errors, " (%.0f%% unchecked)", 100 * comparison.uncheckedShare);
    }
    return errors;
  }

 private:
  const std::vector<Argument>& arguments() const { return kernel_.signature().arguments(); }

  /// Returns whether the variant takes the case at all.
  absl::StatusOr<bool> runVariant(uint32_t variant) {
    // Some rows, of FP6 in a GEMM for one, are only taken with padding.
    for (const Spacing usual : {Spacing::Compact, Spacing::Padded}) {
      WARPSMITH_TRY_ASSIGN(const bool isTaken, tryCall(variant, {.usual = usual}));
      if (!isTaken) continue;
      WARPSMITH_TRY(runInPlace(variant, usual));
      if (std::ranges::any_of(arguments(), isOptionalOutput))
        WARPSMITH_TRY(tryCall(variant, {.usual = usual, .withOptionalOutputs = false}).status());
      if (withStrides_) WARPSMITH_TRY(runAllIrregular(variant));
      if (!withStrides_ || !isSmall(check_)) return true;
      for (size_t index = 0; index < arguments().size(); ++index) WARPSMITH_TRY(runOneIrregular(variant, usual, index));
      return true;
    }
    return false;
  }

  absl::Status runAllIrregular(uint32_t variant) {
    for (const Spacing spacing : kIrregularSpacings) {
      WARPSMITH_TRY_ASSIGN(const bool isTaken, tryCall(variant, {.usual = spacing}));
      if (isTaken) return runInPlace(variant, spacing);
    }
    return absl::OkStatus();
  }

  absl::Status runInPlace(uint32_t variant, Spacing usual) {
    return inPlace_.empty() ? absl::OkStatus() : tryCall(variant, {.usual = usual, .inPlace = inPlace_}).status();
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
        runOnHostTensors(kernel_, check_.inputs, device_, variant, arrangement);
    if (absl::IsInvalidArgument(result.status()) || result.status().code() == kUnsupportedDevice) return false;
    const absl::Status status = result.ok() ? compareOutputs(result->outputs, arrangement) : result.status();
    if (status.ok()) return true;
    return invalidArgument(status.message(), " in variant ", kernel_.stored().variants()->Get(variant)->name()->c_str(),
                           arrangement.describe(kernel_.signature()));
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
  DLDevice device_;
  bool withStrides_;
  std::map<size_t, size_t> inPlace_;
  std::map<std::string, Comparison> worst_;
};

absl::StatusOr<std::string> errorsOf(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides) {
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle.find(check.kernel));
  return CaseRunner(*kernel, check, device, withStrides).run();
}

}  // namespace

bool runCheckCase(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides, std::ostream& out) {
  const absl::StatusOr<std::string> errors = errorsOf(bundle, check, device, withStrides);
  out << absl::StreamFormat("%-6s %-28s %-12s %s\n", errors.ok() ? "ok" : "FAILED", check.kernel, check.label,
                            errors.ok() ? *errors : errors.status().message())
      << std::flush;
  return errors.ok();
}

}  // namespace warpsmith
