#include "runtime/commands/check_report.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/core/printable.h"

namespace warpsmith {
namespace {

bool isWhollyUnchecked(const Comparison& comparison) { return comparison.uncheckedShare == 1; }

std::string errorsText(const CaseResult& result) {
  std::string text = absl::StrCat(result.variants, result.variants == 1 ? " variant: " : " variants:");
  for (const auto& [name, comparison] : result.worst) {
    absl::StrAppend(&text, "  ", printable(name), " ",
                    comparison.maxAbsoluteError == 0 ? "exact" : absl::StrFormat("%.1e", comparison.frobeniusError));
    const double percent = isWhollyUnchecked(comparison) ? 100 : std::min(100 * comparison.uncheckedShare, 99.0);
    if (percent >= 0.5) absl::StrAppendFormat(&text, " (%.0f%% unchecked)", percent);
  }
  return text;
}

std::string remark(size_t count, const char* what) { return count != 0 ? absl::StrCat("; ", count, " ", what) : ""; }

}  // namespace

Flag stridesFlag() { return {"--strides", "", "Also try irregular strides, on all tensors and on each alone."}; }

Flag strictFlag() { return {"--strict", "", "Fail if a kernel was skipped, a launch missed or a case left unsure."}; }

void printCheckLine(std::string_view verdict, std::string_view kernel, std::string_view text) {
  std::cout << absl::StreamFormat("%-6s %-28s %s\n", toAbsl(verdict), printable(kernel), toAbsl(text)) << std::flush;
}

absl::Status CheckReport::begin(const Kernel& kernel, DLDevice device) {
  cu::ContextScope scope;
  WARPSMITH_TRY_ASSIGN(const DeviceCode* const code, kernel.contexts().enter(device, scope));
  // On a GPU the ranks of a collective divide the multiprocessors, and have no multicast address.
  const bool isGpu = device.device_type == kDLCUDA;
  const int64_t sharers = isGpu ? std::max(kernel.world(), 1U) : 1;
  options_.device = device;
  options_.traits = {.smCount = std::max<int64_t>(code->facts().smCount / sharers, 1), .hasMulticast = !isGpu};
  current_ = {&kernel};
  std::set<std::string> otherArchs;
  for (const LaunchId id : launchesOf(kernel)) {
    const std::string arch = kernel.stored().variants()->Get(id.variant)->arch()->str();
    if (code->facts().runs(*Arch::parse(arch))) {
      current_.coverage.cases[id] = 0;
    } else {
      otherArchs.insert(arch);
    }
  }
  if (!otherArchs.empty())
    printCheckLine("skip", kernel.name(), "the code for " + absl::StrJoin(otherArchs, ", ") + " cannot run here");
  return absl::OkStatus();
}

void CheckReport::run(const CheckCase& check) {
  if (!canRun()) return;
  const absl::StatusOr<CaseResult> result = runCheckCase(*current_.kernel, check, options_, current_.coverage);
  const std::string label = absl::StrFormat("%-12s ", printable(check.label));
  ++cases_;
  if (!result.ok()) {
    ++failed_;
    current_.hasFailed = true;
    return printCheckLine("FAILED", check.kernel, label + printableMessage(result.status()));
  }
  bool isSure = true;
  for (const auto& [name, comparison] : result->worst) {
    isSure &= !isWhollyUnchecked(comparison);
    current_.isChecked[name] |= !isWhollyUnchecked(comparison);
  }
  unsure_ += isSure ? 0 : 1;
  printCheckLine(isSure ? "ok" : "unsure", check.kernel, label + errorsText(*result));
}

void CheckReport::end() {
  // A case stops at its first fault, so the gaps that it leaves say nothing.
  if (current_.hasFailed) return;
  const Kernel& kernel = *current_.kernel;
  for (const auto& [name, isChecked] : current_.isChecked) {
    if (isChecked) continue;
    ++uncheckedOutputs_;
    printCheckLine("missed", kernel.name(), "no case checked any element of " + printable(name));
  }
  for (const auto [id, cases] : current_.coverage.cases) {
    if (cases != 0) continue;
    ++missedLaunches_;
    printCheckLine("missed", kernel.name(),
                   printable(absl::StrCat("no case started ", kernel.symbolOf(launchAt(kernel, id)), ", in variant ",
                                          kernel.stored().variants()->Get(id.variant)->name()->c_str())));
  }
}

void CheckReport::skip(const Kernel& kernel, std::string_view reason) {
  ++skippedKernels_;
  printCheckLine("skip", kernel.name(), reason);
}

std::string CheckReport::summary() const {
  return absl::StrCat(cases_ - failed_ - unsure_, " of ", cases_, " cases agree with the reference",
                      remark(skippedKernels_, "kernels were skipped"),
                      remark(unsure_, "left an output wholly unchecked"),
                      remark(missedLaunches_, "of the launches did not run"));
}

absl::Status CheckReport::verdict() const {
  if (failed_ != 0) return invalidArgument(failed_, " of ", cases_, " cases failed");
  if (uncheckedOutputs_ != 0) return invalidArgument("nothing was checked of ", uncheckedOutputs_, " outputs");
  if (isStrict_ && unsure_ + missedLaunches_ + skippedKernels_ != 0)
    return invalidArgument("not everything was run and checked");
  return absl::OkStatus();
}

}  // namespace warpsmith
