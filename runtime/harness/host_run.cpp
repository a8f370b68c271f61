#include "runtime/harness/host_run.h"

#include "runtime/harness/rank_run.h"

namespace warpsmith {
absl::StatusOr<HostRunResult> runOnHostTensors(const Kernel& unforced, const HostTensors& inputs, DLDevice device,
                                               std::optional<uint32_t> variant, const Arrangement& arrangement) {
  const Kernel kernel = unforced.forcing(arrangement.forced);
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, kernel.contexts().driverFor(device));
  DeviceSession session(*driver, device);
  WARPSMITH_TRY(session.open());
  LaunchOptions options{.flags = variant ? WARPSMITH_LAUNCH_FORCE_VARIANT : 0U,
                        .sm_limit = arrangement.smLimit,
                        .variant = variant.value_or(0)};
  if (kernel.world() != 0) return runRanks(kernel, inputs, session, options, arrangement);

  DeviceArguments arguments(kernel, session, arrangement);
  WARPSMITH_TRY(arguments.upload(inputs));
  WARPSMITH_TRY_ASSIGN(const LaunchPlan plan, kernel.plan(arguments.values(), options));
  WARPSMITH_TRY_ASSIGN(std::vector<PlannedLaunch> launches, kernel.planLaunches(arguments.values(), options));
  options.workspace_bytes = plan.workspaceBytes;
  WARPSMITH_TRY_ASSIGN(options.workspace, session.allocate(plan.workspaceBytes));
  WARPSMITH_TRY(arguments.launchAsPlanned(options));
  WARPSMITH_TRY(kernel.named(check(*driver, driver->streamSynchronize(nullptr), "the kernel")));
  WARPSMITH_TRY_ASSIGN(HostTensors outputs, arguments.downloadOutputs());
  return HostRunResult{std::move(outputs), kernel.stored().variants()->Get(plan.variant)->name()->str(),
                       std::move(launches)};
}

}  // namespace warpsmith
