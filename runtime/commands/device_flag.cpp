#include "runtime/commands/device_flag.h"

#include "absl/strings/numbers.h"

namespace warpsmith {
namespace {

constexpr DLDevice kSimulator{kDLCPU, 0};

absl::StatusOr<RunDevice> gpuFor(const Bundle& bundle, int32_t ordinal) {
  const DLDevice device{kDLCUDA, ordinal};
  WARPSMITH_TRY_ASSIGN(const std::string name, bundle.checkFits(device));
  if (bundle.kernels().empty()) return invalidArgument("the bundle has no kernels");
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, bundle.kernels().front().contexts().driverFor(device));
  auto context = std::make_shared<cu::PrimaryContext>(*driver);
  WARPSMITH_TRY(context->retain(ordinal));
  return RunDevice{device, absl::StrCat(deviceText(device), " (", name, ")"), std::move(context)};
}

RunDevice firstFittingDevice(const Bundle& bundle) {
  std::string reason;
  for (int32_t ordinal = 0;; ++ordinal) {
    absl::StatusOr<RunDevice> gpu = gpuFor(bundle, ordinal);
    if (gpu.ok()) return *std::move(gpu);
    if (gpu.status().code() != kUnsupportedDevice) break;
    reason = ", since the bundle fits no GPU here";
  }
  return {kSimulator, "the simulator" + (reason.empty() ? ", since there is no usable GPU" : reason)};
}

}  // namespace

absl::StatusOr<RunDevice> chooseDevice(const Bundle& bundle, std::string_view flag) {
  if (flag.empty()) return firstFittingDevice(bundle);
  if (flag == "sim") return RunDevice{kSimulator, "the simulator"};
  if (flag == "cuda") return gpuFor(bundle, 0);
  int32_t ordinal = 0;
  if (flag.starts_with("cuda:") && absl::SimpleAtoi(toAbsl(flag.substr(5)), &ordinal)) return gpuFor(bundle, ordinal);
  return usageError(absl::StrCat("--device is \"", toAbsl(flag), "\", expected sim or cuda:N"));
}

Flag deviceFlag() {
  return {"--device", "sim|cuda:N", "Where to run. By default a GPU that fits, else the simulator."};
}

}  // namespace warpsmith
