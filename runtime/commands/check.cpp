#include "runtime/commands/check.h"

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

/// Each output's error as text, or an error that names the first output that is wrong.
absl::StatusOr<std::string> errorsOf(const Bundle& bundle, const CheckCase& check, DLDevice device) {
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle.find(check.kernel));
  WARPSMITH_TRY_ASSIGN(const HostRunResult result, runOnHostTensors(*kernel, check.inputs, device));
  std::string errors;
  for (auto [name, expected] : check.expected) {
    const auto actual = result.outputs.find(name);
    if (actual == result.outputs.end()) return invalidArgument("the kernel has no output ", name);
    // A file keeps packed values and scale bytes as u8.
    if (expected.dtype == fb::DType::U8) expected.dtype = actual->second.dtype;
    const auto tolerance = check.tolerances.find(name);
    const Comparison comparison =
        compareTensors(actual->second, expected, tolerance != check.tolerances.end() ? tolerance->second : Tolerance{});
    if (!comparison.failure.empty()) return invalidArgument(name, ": ", comparison.failure, " in ", result.variant);
    absl::StrAppend(&errors, errors.empty() ? "" : ", ", name, " ",
                    comparison.maxAbsoluteError == 0 ? "exact" : absl::StrFormat("%.1e", comparison.frobeniusError));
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
    for (const nlohmann::json& entry : list.at("cases")) {
      CheckCase& check = cases.emplace_back(CheckCase{entry.at("kernel"), entry.at("label")});
      for (const auto& [name, bound] : entry.at("tolerances").items()) {
        check.tolerances[name] = {bound.at("relative"), bound.at("absolute"), bound.at("outliers"),
                                  bound.at("frobenius")};
      }
    }
  } catch (const nlohmann::json::exception& error) {
    return invalidArgument("not a list that `warpsmith verify --save` wrote: ", error.what());
  }
  return cases;
}

}  // namespace

bool runCheckCase(const Bundle& bundle, const CheckCase& check, DLDevice device, std::ostream& out) {
  const absl::StatusOr<std::string> errors = errorsOf(bundle, check, device);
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
    Json tolerances = Json::object();
    for (const auto& [name, bound] : check.tolerances) {
      // JSON has no infinity.
      const auto finite = [](double value) { return std::min(value, std::numeric_limits<double>::max()); };
      tolerances[name] = {{"relative", finite(bound.relative)},
                          {"absolute", finite(bound.absolute)},
                          {"outliers", finite(bound.outliers)},
                          {"frobenius", finite(bound.frobenius)}};
    }
    entries.push_back({{"kernel", check.kernel}, {"label", check.label}, {"tolerances", tolerances}});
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
  }
  return cases;
}

}  // namespace warpsmith
