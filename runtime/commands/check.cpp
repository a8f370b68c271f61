#include <algorithm>
#include <iostream>
#include <utility>

#include "runtime/commands/check_report.h"
#include "runtime/commands/commands.h"
#include "runtime/harness/check_folder.h"

namespace warpsmith {
namespace {

/// `only` names one kernel, or is empty.
absl::Status checkFolder(const Bundle& bundle, const std::string& folder, const std::string& only, DLDevice device,
                         CheckReport& report) {
  if (!only.empty()) WARPSMITH_TRY(bundle.find(only).status());
  WARPSMITH_TRY_ASSIGN(const std::vector<CheckCase> cases, loadCheckCases(folder, only));
  if (cases.empty() && only.empty()) return invalidArgument(folder, " holds no cases");
  for (size_t i = 0; i < cases.size();) {
    WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle.find(cases[i].kernel));
    WARPSMITH_TRY(report.begin(*kernel, device));
    for (; i < cases.size() && cases[i].kernel == kernel->name(); ++i) report.run(cases[i]);
    report.end();
  }
  for (const Kernel& kernel : bundle.kernels()) {
    if (!only.empty() && kernel.name() != only) continue;
    if (std::ranges::find(cases, kernel.name(), &CheckCase::kernel) == cases.end())
      report.skip(kernel, "the folder has no case for it");
  }
  return absl::OkStatus();
}

absl::Status checkFolders(const CommandArguments& arguments) {
  if (arguments.operands.size() % 2 != 0) return usageError(arguments.operands.back() + " has no DIR after it");
  CheckReport report(arguments);
  RunDevice last{};
  for (size_t i = 0; i < arguments.operands.size(); i += 2) {
    WARPSMITH_TRY_ASSIGN(const auto bundle, openBundleOperand(arguments, i));
    WARPSMITH_TRY_ASSIGN(const RunDevice device, chooseDevice(*bundle, arguments.get("--device")));
    if (std::exchange(last, device).description != device.description)
      std::cout << "running on " << device.description << "; errors are relative, in the Frobenius norm\n";
    WARPSMITH_TRY(checkFolder(*bundle, arguments.operands[i + 1], arguments.get("--kernel"), device.device, report));
  }
  return report.verdict();
}

}  // namespace

Command checkCommand() {
  return {"check",
          "Run the cases that `warpsmith verify --save DIR` wrote, and compare the outputs.",
          {"BUNDLE", "DIR", "[BUNDLE DIR]..."},
          {{"--kernel", "NAME", "Only this kernel."}, deviceFlag(), ptxOnlyFlag(), stridesFlag(), strictFlag()},
          checkFolders};
}

}  // namespace warpsmith
