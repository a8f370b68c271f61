#include <iostream>

#include "compiler/commands/commands.h"
#include "compiler/session.h"
#include "compiler/source.h"
#include "compiler/verify/case_list.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "runtime/commands/check_report.h"
#include "runtime/commands/commands.h"
#include "runtime/core/status.h"
#include "runtime/harness/check_folder.h"

namespace warpsmith {
namespace {

class Verifier {
 public:
  Verifier(const CommandArguments& arguments, std::optional<RunDevice> device, CaseOptions options)
      : report_(arguments), device_(std::move(device)), options_(options) {}

  absl::Status add(const Kernel& stored) {
    const flatbuffers::String* text = stored.stored().fuse_ir();
    const OwningOpRef<ModuleOp> module = kernelsFromIr(text != nullptr ? text->c_str() : "",
                                                       session_.text("the IR of " + Json(stored.name()).compact()));
    if (!module) return alreadyReported();
    auto kernel = cast<fuse::KernelOp>(module.get().getBody()->front());
    const FailureOr<fuse::SizeAnalysis> analysis = fuse::SizeAnalysis::run(kernel);
    const std::vector<CaseSpec> specs = listCases(kernel, *analysis, stored, options_.seed);
    count_ += specs.size();
    if (specs.empty()) {
      ++skipped_;
      report_.skip(stored, "too large to interpret");
      return absl::OkStatus();
    }
    if (device_) WARPSMITH_TRY(report_.begin(stored, device_->device));
    if (device_ && !report_.canRun()) return absl::OkStatus();
    for (const CaseSpec& spec : specs) {
      FailureOr<CheckCase> check = makeCase(kernel, *analysis, spec, options_);
      if (failed(check)) return alreadyReported();
      device_ ? report_.run(*check) : kept_.push_back(std::move(*check));
    }
    if (device_) report_.end();
    return absl::OkStatus();
  }

  absl::Status finish(const std::string& folder) const {
    if (count_ == 0) return absl::FailedPreconditionError("no kernel is small enough to verify");
    if (device_) {
      std::cout << report_.summary() << "\n";
    } else {
      WARPSMITH_TRY(saveCheckCases(folder, kept_));
      std::cout << llvm::formatv("saved {0} cases, for `warpsmith-run check BUNDLE {1}`", count_, folder).str()
                << (skipped_ != 0 ? llvm::formatv("; {0} kernels were skipped\n", skipped_).str() : "\n");
    }
    return report_.verdict();
  }

 private:
  Session session_;
  CheckReport report_;
  /// Without one, the cases are kept to be saved.
  std::optional<RunDevice> device_;
  CaseOptions options_;
  std::vector<CheckCase> kept_;
  size_t count_ = 0;
  size_t skipped_ = 0;
};

absl::Status run(const CommandArguments& arguments) {
  CaseOptions options{.specialValues = arguments.has("--special-values")};
  WARPSMITH_TRY_ASSIGN(options.seed, arguments.number("--seed", 0));
  WARPSMITH_TRY_ASSIGN(const std::unique_ptr<Bundle> bundle, openBundleOperand(arguments));
  const Kernel* only = nullptr;
  if (arguments.has("--kernel")) {
    WARPSMITH_TRY_ASSIGN(only, bundle->find(arguments.get("--kernel")));
  }
  std::optional<RunDevice> device;
  if (!arguments.has("--save")) {
    WARPSMITH_TRY_ASSIGN(device, chooseDevice(*bundle, arguments.get("--device")));
    std::cout << "running on " << device->description << "; errors are relative, in the Frobenius norm\n";
  }
  Verifier verifier(arguments, device, options);
  for (const Kernel& kernel : bundle->kernels()) {
    if (only == nullptr || only == &kernel) WARPSMITH_TRY(verifier.add(kernel));
  }
  return verifier.finish(arguments.get("--save"));
}

}  // namespace

Command verifyCommand() {
  return {.name = "verify",
          .summary = "Run a bundle on random inputs, against the reference interpreter.",
          .operands = {"BUNDLE"},
          .flags = {deviceFlag(),
                    ptxOnlyFlag(),
                    stridesFlag(),
                    strictFlag(),
                    {"--kernel", "NAME", "Verify only this kernel."},
                    {"--seed", "N", "Draw other sizes and inputs; 0 by default."},
                    {"--special-values", "", "Mix in zeros, extremes, subnormals, infinities and NaN."},
                    {"--save", "FOLDER", "Write the inputs and expected outputs for `check`, and run nothing."}},
          .run = run};
}

}  // namespace warpsmith
