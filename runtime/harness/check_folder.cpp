#include "runtime/harness/check_folder.h"

#include "runtime/core/input_file.h"
#include "runtime/harness/json.h"
#include "runtime/harness/output_file.h"
#include "runtime/harness/safetensors.h"

namespace warpsmith {
namespace {

constexpr int kFolderFormat = 1;
constexpr size_t kMaxListBytes = size_t{16} << 20;

std::string listPath(const std::string& folder) { return folder + "/cases.json"; }

std::string tensorPath(const std::string& folder, size_t index, const char* side) {
  return absl::StrCat(folder, "/", index, ".", side, ".safetensors");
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

absl::StatusOr<std::vector<CheckCase>> loadCheckCases(const std::string& folder, const std::string& kernel) {
  WARPSMITH_TRY_ASSIGN(const std::string text, readFile(listPath(folder), kMaxListBytes));
  absl::StatusOr<std::vector<CheckCase>> cases = parseList(text);
  WARPSMITH_TRY(inContext(cases.status(), listPath(folder)));
  const auto isUnwanted = [&](const CheckCase& check) { return !kernel.empty() && check.kernel != kernel; };
  for (size_t i = 0; i < cases->size(); ++i) {
    if (isUnwanted((*cases)[i])) continue;
    WARPSMITH_TRY_ASSIGN((*cases)[i].inputs, readSafetensors(tensorPath(folder, i, "inputs")));
    WARPSMITH_TRY_ASSIGN((*cases)[i].expected, readSafetensors(tensorPath(folder, i, "expected")));
    WARPSMITH_TRY_ASSIGN((*cases)[i].bounds, readSafetensors(tensorPath(folder, i, "bounds")));
  }
  std::erase_if(*cases, isUnwanted);
  return cases;
}

}  // namespace warpsmith
