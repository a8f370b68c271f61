// What `verify` and `check` print: a line for each case, and one for all that a kernel's cases did not show.
#pragma once

#include "runtime/commands/command_line.h"
#include "runtime/harness/check_case.h"

namespace warpsmith {

Flag stridesFlag();
Flag strictFlag();

/// One line of the report, on standard output.
void printCheckLine(std::string_view verdict, std::string_view kernel, std::string_view text);

class CheckReport {
 public:
  /// Heeds `--strides` and `--strict`.
  explicit CheckReport(const CommandArguments& arguments)
      : isStrict_(arguments.has("--strict")), options_{.withStrides = arguments.has("--strides")} {}

  /// The cases that follow are this kernel's.
  absl::Status begin(const Kernel& kernel, DLDevice device);
  /// In a bundle for several GPUs, a kernel may be for the others alone.
  [[nodiscard]] bool canRun() const { return !current_.coverage.cases.empty(); }
  void run(const CheckCase& check);
  /// Names the launches that never started, and the outputs of which nothing was checked.
  void end();
  /// For a kernel that has no case.
  void skip(const Kernel& kernel, std::string_view reason);

  /// Such as "5 of 5 cases agree with the reference".
  std::string summary() const;
  /// Fails for a wrong element or an output that no case checked. With `--strict`, for any gap.
  absl::Status verdict() const;

 private:
  bool isStrict_;
  CheckOptions options_;
  size_t cases_ = 0, failed_ = 0, unsure_ = 0;
  size_t uncheckedOutputs_ = 0, missedLaunches_ = 0, skippedKernels_ = 0;

  struct KernelState {
    const Kernel* kernel = nullptr;
    Coverage coverage;
    /// For each output, whether any case checked an element of it.
    std::map<std::string, bool> isChecked;
    bool hasFailed = false;
  } current_;
};

}  // namespace warpsmith
