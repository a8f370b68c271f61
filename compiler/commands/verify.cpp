#include <iostream>

#include "compiler/commands/commands.h"
#include "compiler/session.h"
#include "compiler/source.h"
#include "compiler/verify/cases.h"
#include "compiler/verify/sizes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "runtime/commands/check_folder.h"
#include "runtime/commands/commands.h"
#include "runtime/core/status.h"

namespace warpsmith {
namespace {

class Verifier {
 public:
  Verifier(const Bundle& bundle, std::optional<RunDevice> device, CaseOptions options, bool withStrides)
      : bundle_(bundle), device_(std::move(device)), options_(options), withStrides_(withStrides) {}

  LogicalResult add(const Kernel& stored) {
    const flatbuffers::String* text = stored.stored().fuse_ir();
    const OwningOpRef<ModuleOp> module = kernelsFromIr(text != nullptr ? text->c_str() : "",
                                                       session_.text("the IR of " + Json(stored.name()).compact()));
    if (!module) return failure();
    auto kernel = cast<fuse::KernelOp>(module.get().getBody()->front());
    const FailureOr<fuse::SizeAnalysis> analysis = fuse::SizeAnalysis::run(kernel);
    const std::vector<reference::Sizes> allSizes = sizesToTry(kernel, *analysis, options_.seed);
    if (allSizes.empty()) {
      ++skipped_;
      std::cout << llvm::formatv("{0,-6} {1,-28} too large to interpret\n", "skip", stored.name()).str();
    }
    for (const auto [index, sizes] : llvm::enumerate(allSizes)) {
      // With two cases or more, one tries the defaults.
      FailureOr<CheckCase> check = makeCase(kernel, *analysis, sizes, index != 1, options_);
      if (failed(check)) return failure();
      ++count_;
      if (!device_) {
        kept_.push_back(std::move(*check));
      } else if (!runCheckCase(bundle_, *check, device_->device, withStrides_, std::cout)) {
        ++failures_;
      }
    }
    return success();
  }

  absl::Status finish(const std::string& folder) const {
    if (count_ == 0) return absl::FailedPreconditionError("no kernel is small enough to verify");
    if (!device_) WARPSMITH_TRY(saveCheckCases(folder, kept_));
    std::cout << (device_
                      ? llvm::formatv("{0} of {1} cases agree with the reference", count_ - failures_, count_).str()
                      : llvm::formatv("saved {0} cases, for `warpsmith-run check BUNDLE {1}`", count_, folder).str())
              << (skipped_ != 0 ? llvm::formatv("; {0} kernels were skipped\n", skipped_).str() : "\n");
    return failures_ == 0 ? absl::OkStatus() : alreadyReported();
  }

 private:
  Session session_;
  const Bundle& bundle_;
  /// Without one, the cases are kept to be saved.
  std::optional<RunDevice> device_;
  CaseOptions options_;
  bool withStrides_;
  std::vector<CheckCase> kept_;
  size_t count_ = 0;
  size_t failures_ = 0;
  size_t skipped_ = 0;
};

absl::Status run(const CommandArguments& arguments) {
  CaseOptions options{.specialValues = arguments.has("--special-values")};
  if (arguments.has("--seed") && !llvm::to_integer(arguments.get("--seed"), options.seed, 10)) {
    return usageError("--seed: expected a whole number, but found " + Json(arguments.get("--seed")).excerpt());
  }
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
  Verifier verifier(*bundle, device, options, arguments.has("--strides"));
  for (const Kernel& kernel : bundle->kernels()) {
    if ((only == nullptr || only == &kernel) && failed(verifier.add(kernel))) return alreadyReported();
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
                    {"--kernel", "NAME", "Verify only this kernel."},
                    {"--seed", "N", "Draw other sizes and inputs; 0 by default."},
                    {"--special-values", "", "Mix in zeros, extremes, subnormals, infinities and NaN."},
                    {"--save", "FOLDER", "Write the inputs and expected outputs for `check`, and run nothing."}},
          .run = run};
}

}  // namespace warpsmith
