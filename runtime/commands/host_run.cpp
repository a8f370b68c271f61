#include "runtime/commands/host_run.h"

#include "absl/strings/numbers.h"
#include "runtime/commands/command_line.h"
#include "runtime/commands/rank_run.h"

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

absl::StatusOr<HostRunResult> runOnHostTensors(const Kernel& kernel, const HostTensors& inputs, DLDevice device,
                                               std::optional<uint32_t> variant, const Arrangement& arrangement) {
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, kernel.contexts().driverFor(device));
  DeviceSession session(*driver, device);
  WARPSMITH_TRY(session.open());
  LaunchOptions options{.flags = variant ? WARPSMITH_LAUNCH_FORCE_VARIANT : 0U, .variant = variant.value_or(0)};
  if (kernel.world() != 0) return runRanks(kernel, inputs, session, options, arrangement);

  DeviceArguments arguments(kernel, session, arrangement);
  WARPSMITH_TRY(arguments.upload(inputs));
  WARPSMITH_TRY_ASSIGN(const LaunchPlan plan, kernel.plan(arguments.values(), options));
  options.workspace_bytes = plan.workspaceBytes;
  WARPSMITH_TRY_ASSIGN(options.workspace, session.allocate(plan.workspaceBytes));
  WARPSMITH_TRY(arguments.launchAsPlanned(options));
  WARPSMITH_TRY(kernel.named(check(*driver, driver->streamSynchronize(nullptr), "the kernel")));
  WARPSMITH_TRY_ASSIGN(HostTensors outputs, arguments.downloadOutputs());
  return HostRunResult{std::move(outputs), kernel.stored().variants()->Get(plan.variant)->name()->str()};
}

}  // namespace warpsmith
