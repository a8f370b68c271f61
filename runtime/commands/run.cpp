// The commands that launch kernels: `run` and `check`.
#include <iostream>
#include <utility>

#include "absl/strings/numbers.h"
#include "runtime/commands/check_folder.h"
#include "runtime/commands/commands.h"
#include "runtime/commands/safetensors.h"

namespace warpsmith {
namespace {

absl::StatusOr<std::optional<uint32_t>> forcedVariant(const CommandArguments& arguments) {
  if (!arguments.has("--variant")) return std::nullopt;
  uint32_t index = 0;
  if (absl::SimpleAtoi(arguments.get("--variant"), &index)) return index;
  return usageError("--variant takes a number from `inspect`");
}

absl::Status run(const CommandArguments& arguments) {
  WARPSMITH_TRY_ASSIGN(const std::optional<uint32_t> variant, forcedVariant(arguments));
  WARPSMITH_TRY_ASSIGN(const auto bundle, openBundleOperand(arguments));
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle->find(arguments.operands[1]));
  WARPSMITH_TRY_ASSIGN(const RunDevice device, chooseDevice(*bundle, arguments.get("--device")));
  WARPSMITH_TRY_ASSIGN(const HostTensors inputs, readSafetensors(arguments.get("--inputs")));
  WARPSMITH_TRY_ASSIGN(const HostRunResult result, runOnHostTensors(*kernel, inputs, device.device, variant));
  WARPSMITH_TRY(writeSafetensors(arguments.get("--outputs"), result.outputs));
  std::cerr << "ran " << kernel->name() << " (variant " << result.variant << ") on " << device.description << "\n";
  return absl::OkStatus();
}

absl::Status checkFolders(const CommandArguments& arguments) {
  if (arguments.operands.size() % 2 != 0) return usageError(arguments.operands.back() + " has no DIR after it");
  size_t count = 0;
  size_t failed = 0;
  RunDevice last{};
  for (size_t i = 0; i < arguments.operands.size(); i += 2) {
    WARPSMITH_TRY_ASSIGN(const auto bundle, openBundleOperand(arguments, i));
    WARPSMITH_TRY_ASSIGN(const RunDevice device, chooseDevice(*bundle, arguments.get("--device")));
    WARPSMITH_TRY_ASSIGN(const std::vector<CheckCase> cases, loadCheckCases(arguments.operands[i + 1]));
    if (cases.empty()) return invalidArgument(arguments.operands[i + 1], " holds no cases");
    if (std::exchange(last, device).description != device.description)
      std::cout << "running on " << device.description << "; errors are relative, in the Frobenius norm\n";
    for (const CheckCase& each : cases)
      failed += runCheckCase(*bundle, each, device.device, arguments.has("--strides"), std::cout) ? 0 : 1;
    count += cases.size();
  }
  return failed == 0 ? absl::OkStatus() : invalidArgument(failed, " of ", count, " cases failed");
}

}  // namespace

Flag deviceFlag() {
  return {"--device", "sim|cuda:N", "Where to run. By default a GPU that fits, else the simulator."};
}

Flag ptxOnlyFlag() { return {"--ptx-only", "", "Ignore the cubins, and let the driver compile the PTX."}; }

Flag stridesFlag() { return {"--strides", "", "Also try irregular strides, on all tensors and on each alone."}; }

absl::StatusOr<std::unique_ptr<Bundle>> openBundleOperand(const CommandArguments& arguments, size_t operand) {
  return Bundle::open(arguments.operands[operand], {.ptxOnly = arguments.has("--ptx-only")});
}

Command runCommand() {
  return {"run",
          "Run one kernel on tensors from a file.\n"
          "A scalar is a tensor of one element. A tensor with an output's name gives that output's first contents.\n"
          "For a collective every tensor has a leading rank dimension, and the ranks share the device.",
          {"BUNDLE", "KERNEL"},
          {{"--inputs", "IN.safetensors", "The tensors, by argument name.", true},
           {"--outputs", "OUT.safetensors", "Where to write every output.", true},
           deviceFlag(),
           {"--variant", "N", "Force a variant, by its number in `inspect`."},
           ptxOnlyFlag()},
          run};
}

Command checkCommand() {
  return {"check",
          "Run the cases that `warpsmith verify --save DIR` wrote, and compare the outputs.",
          {"BUNDLE", "DIR", "[BUNDLE DIR]..."},
          {deviceFlag(), ptxOnlyFlag(), stridesFlag()},
          checkFolders};
}

}  // namespace warpsmith
