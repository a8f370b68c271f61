#include "runtime/commands/check.h"

#include <map>

#include "absl/strings/str_format.h"
#include "runtime/commands/json.h"
#include "runtime/commands/output_file.h"
#include "runtime/commands/safetensors.h"
#include "runtime/core/input_file.h"

namespace warpsmith {
namespace {

constexpr int kFolderFormat = 1;
constexpr size_t kMaxListBytes = size_t{16} << 20;

std::string listPath(const std::string& folder) { return folder + "/cases.json"; }

std::string tensorPath(const std::string& folder, size_t index, const char* side) {
  return absl::StrCat(folder, "/", index, ".", side, ".safetensors");
}

/// Keeps each output's worst comparison, or names the first output that is wrong.
absl::Status compareOutputs(const HostRunResult& result, const CheckCase& check,
                            std::map<std::string, Comparison>& worst) {
  for (auto [name, expected] : check.expected) {
    const auto actual = result.outputs.find(name);
    if (actual == result.outputs.end()) return invalidArgument("the kernel has no output ", name);
    if (!check.bounds.contains(name)) return invalidArgument("the case has no bounds for ", name);
    // A file keeps packed values and scale bytes as u8.
    if (expected.dtype == fb::DType::U8) expected.dtype = actual->second.dtype;
    const Comparison comparison = compareTensors(actual->second, expected, check.bounds.at(name));
    if (!comparison.failure.empty())
      return invalidArgument(name, comparison.failure.starts_with('[') ? "" : ": ", comparison.failure, " in variant ",
                             result.variant);
    if (comparison.frobeniusError >= worst[name].frobeniusError) worst[name] = comparison;
  }
  return absl::OkStatus();
}

absl::StatusOr<HostRunResult> runVariant(const Kernel& kernel, const CheckCase& check, DLDevice device,
                                         uint32_t variant, bool withStrides) {
  using enum Spacing;
  absl::StatusOr<HostRunResult> result;
  // Some rows, of FP6 in a GEMM for one, are only taken with padding.
  for (const Spacing spacing :
       withStrides ? std::vector{Transposed, Shifted, Padded, Compact} : std::vector{Compact, Padded}) {
    result = runOnHostTensors(kernel, check.inputs, device, variant, spacing);
    if (!absl::IsInvalidArgument(result.status())) break;
  }
  return result;
}

absl::StatusOr<std::string> errorsOf(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides) {
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle.find(check.kernel));
  std::map<std::string, Comparison> worst;
  int variants = 0;
  for (uint32_t variant = 0; variant < kernel->stored().variants()->size(); ++variant) {
    const absl::StatusOr<HostRunResult> result = runVariant(*kernel, check, device, variant, withStrides);
    if (absl::IsInvalidArgument(result.status()) || result.status().code() == kUnsupportedDevice) continue;
    WARPSMITH_TRY(inContext(result.status(), "variant ", variant));
    WARPSMITH_TRY(compareOutputs(*result, check, worst));
    ++variants;
  }
  // An ordinary launch says best why none would run.
  if (variants == 0) return invalidArgument(runOnHostTensors(*kernel, check.inputs, device).status().message());
  std::string errors = absl::StrCat(variants, variants == 1 ? " variant: " : " variants:");
  for (const auto& [name, comparison] : worst) {
    absl::StrAppend(&errors, "  ", name, " ",
                    comparison.maxAbsoluteError == 0 ? "exact" : absl::StrFormat("%.1e", comparison.frobeniusError));
    if (comparison.uncheckedShare >= 0.005)
      absl::StrAppendFormat(&errors, " (%.0f%% unchecked)", 100 * comparison.uncheckedShare);
  }
  return errors;
}

absl::StatusOr<std::vector<CheckCase>> parseList(const std::string& text) {
  WARPSMITH_TRY_ASSIGN(const nlohmann::json list, parseJson(text));
  std::vector<CheckCase> cases;
  try {
    if (const int format = list.at("format"); format != kFolderFormat) {
      return invalidArgument("it has format ", format, ", but this program reads format ", kFolderFormat);
    }
    for (const nlohmann::json& entry : list.at("cases")) cases.push_back({entry.at("kernel"), entry.at("label")});
  } catch (const nlohmann::json::exception& error) {
    return invalidArgument("not a list that `warpsmith verify --save` wrote: ", error.what());
  }
  return cases;
}

}  // namespace

bool runCheckCase(const Bundle& bundle, const CheckCase& check, DLDevice device, bool withStrides, std::ostream& out) {
  const absl::StatusOr<std::string> errors = errorsOf(bundle, check, device, withStrides);
  out << absl::StreamFormat("%-6s %-28s %-12s %s\n", errors.ok() ? "ok" : "FAILED", check.kernel, check.label,
                            errors.ok() ? *errors : errors.status().message())
      << std::flush;
  return errors.ok();
}

absl::Status saveCheckCases(const std::string& folder, std::span<const CheckCase> cases) {
  WARPSMITH_TRY(makeFolder(folder));
  Json entries = Json::array();
  for (const CheckCase& check : cases) {
    WARPSMITH_TRY(writeSafetensors(tensorPath(folder, entries.size(), "inputs"), check.inputs));
    WARPSMITH_TRY(writeSafetensors(tensorPath(folder, entries.size(), "expected"), check.expected));
    WARPSMITH_TRY(writeSafetensors(tensorPath(folder, entries.size(), "bounds"), check.bounds));
    entries.push_back({{"kernel", check.kernel}, {"label", check.label}});
  }
  return writeFileAtomically(listPath(folder), printJson({{"format", kFolderFormat}, {"cases", entries}}) + "\n");
}

absl::StatusOr<std::vector<CheckCase>> loadCheckCases(const std::string& folder) {
  WARPSMITH_TRY_ASSIGN(const std::string text, readFile(listPath(folder), kMaxListBytes));
  absl::StatusOr<std::vector<CheckCase>> cases = parseList(text);
  WARPSMITH_TRY(inContext(cases.status(), listPath(folder)));
  for (size_t i = 0; i < cases->size(); ++i) {
    WARPSMITH_TRY_ASSIGN((*cases)[i].inputs, readSafetensors(tensorPath(folder, i, "inputs")));
    WARPSMITH_TRY_ASSIGN((*cases)[i].expected, readSafetensors(tensorPath(folder, i, "expected")));
    WARPSMITH_TRY_ASSIGN((*cases)[i].bounds, readSafetensors(tensorPath(folder, i, "bounds")));
  }
  return cases;
}

}  // namespace warpsmith
