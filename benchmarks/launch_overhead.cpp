// Times warpsmith_launch on the host, against a bare cuLaunchKernelEx whose parameters and tensor maps are ready.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "runtime/commands/command_line.h"
#include "runtime/core/bundle.h"
#include "runtime/driver/libcuda.h"
#include "runtime/harness/device_memory.h"

namespace warpsmith {
namespace {

constexpr DLDevice kGpu{kDLCUDA, 0};

/// The runtime's own call to the driver, kept so that it can be made again without the runtime.
struct RecordedLaunch {
  const fb::Launch* stored = nullptr;
  cu::LaunchConfig config;
  cu::Function function = nullptr;
  std::vector<cu::LaunchAttribute> attributes;
  std::array<cu::TensorMap, kMaxParameters> values{};
  std::vector<void*> parameters;
} recorded;

cu::Result record(const cu::LaunchConfig* config, cu::Function function, void** parameters, void** /*extra*/) {
  recorded.attributes.assign(config->attributes, config->attributes + config->attributeCount);
  recorded.config = *config;
  recorded.config.attributes = recorded.attributes.data();
  recorded.function = function;
  for (const fb::Parameter* parameter : *recorded.stored->parameters()) {
    const size_t i = recorded.parameters.size();
    const size_t bytes = parameter->tensor_map() != nullptr ? sizeof(cu::TensorMap) : parameter->bytes();
    recorded.parameters.push_back(std::memcpy(&recorded.values[i], parameters[i], bytes));
  }
  return cu::Result::Success;
}

/// Zeros, with 1 for each size that is given at launch.
HostTensors smallestInputs(const Kernel& kernel) {
  HostTensors inputs;
  for (const Argument& argument : kernel.signature().arguments()) {
    if (argument.optional || argument.role == fb::Role::Output) continue;
    std::vector<int64_t> shape;
    for (const std::string& label : argument.axisLabels) {
      int64_t size = 0;
      shape.push_back(absl::SimpleAtoi(label, &size) ? size : 1);
    }
    inputs[argument.name] = HostTensor::zeros(argument.dtype, shape);
  }
  return inputs;
}

/// Each function's median microseconds. They take turns, in bursts too short to fill the driver's queue.
template <typename... Launches>
absl::StatusOr<std::vector<double>> timeInTurns(const cu::Driver& driver, cu::Stream stream, Launches... launches) {
  constexpr int kBursts = 301;
  constexpr int kCalls = 100;
  std::array<std::vector<double>, sizeof...(launches)> times;
  bool good = true;
  for (int burst = 0; burst < kBursts; ++burst) {
    size_t turn = 0;
    const auto time = [&](const auto& launch) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kCalls; ++i) good &= launch();
      const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      times[turn++].push_back(taken.count() / kCalls);
      good &= driver.streamSynchronize(stream) == cu::Result::Success;
    };
    (time(launches), ...);
  }
  if (!good) return makeError(kDriverError, "a launch failed. ", warpsmith_last_error());
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[kBursts / 2]);
  }
  return medians;
}

absl::Status measure(const CommandArguments& command) {
  const std::string& path = command.operands[0];
  WARPSMITH_TRY_ASSIGN(const cu::Driver driver, cu::cudaDriver());
  cu::Driver recorder = driver;
  recorder.launchKernelEx = record;
  WARPSMITH_TRY_ASSIGN(const auto bundle, Bundle::open(path, {.cudaDriver = &recorder}));
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle->find(command.operands[1]));
  WARPSMITH_TRY_ASSIGN(const std::string card, bundle->checkFits(kGpu));

  DeviceSession session(driver, kGpu);
  WARPSMITH_TRY(session.open());
  DeviceArguments arguments(*kernel, session);
  WARPSMITH_TRY(arguments.upload(smallestInputs(*kernel)));
  const Values values = arguments.values();
  cu::Stream stream = nullptr;
  WARPSMITH_TRY(check(driver, driver.streamCreate(&stream, cu::kStreamNonBlocking), "cuStreamCreate"));
  WARPSMITH_TRY_ASSIGN(const LaunchPlan plan, kernel->plan(values, {}));
  WARPSMITH_TRY_ASSIGN(void* const workspace, session.allocate(plan.workspaceBytes));
  const LaunchOptions options{sizeof options, 0, stream, workspace, plan.workspaceBytes};

  const auto& launches = *kernel->stored().variants()->Get(plan.variant)->launches();
  if (launches.size() != 1) return invalidArgument("choose a kernel that makes one launch");
  recorded.stored = launches.Get(0);
  WARPSMITH_TRY(kernel->launch(values, options));

  warpsmith_bundle* opened = nullptr;
  const warpsmith_kernel* handle = nullptr;
  if (warpsmith_bundle_open(path.c_str(), nullptr, &opened) != WARPSMITH_OK ||
      warpsmith_bundle_find_kernel(opened, kernel->name(), &handle) != WARPSMITH_OK) {
    return invalidArgument(warpsmith_last_error());
  }
  const auto bare = [&] {
    return driver.launchKernelEx(&recorded.config, recorded.function, recorded.parameters.data(), nullptr) ==
           cu::Result::Success;
  };
  const auto ours = [&] { return warpsmith_launch(handle, values.data(), values.size(), &options) == WARPSMITH_OK; };
  WARPSMITH_TRY_ASSIGN(const std::vector<double> times, timeInTurns(driver, stream, bare, ours));
  warpsmith_bundle_close(opened);
  std::cout << absl::StreamFormat(R"({"kernel": "%s", "card": "%s", "bare_us": %.3f, "us": %.3f, "overhead_us": %.3f})",
                                  kernel->name(), card, times[0], times[1], times[1] - times[0])
            << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace warpsmith

int main(int argc, char** argv) {
  const warpsmith::Command time{"time", "Print one JSON row.", {"BUNDLE", "KERNEL"}, {}, warpsmith::measure};
  return warpsmith::runProgram({"launch_overhead", "Times a launch on the host.", {time}}, argc, argv);
}
