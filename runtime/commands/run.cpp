#include <iostream>

#include "runtime/commands/commands.h"
#include "runtime/core/printable.h"
#include "runtime/harness/host_run.h"
#include "runtime/harness/safetensors.h"

namespace warpsmith {
namespace {

absl::Status run(const CommandArguments& arguments) {
  std::optional<uint32_t> variant;
  if (arguments.has("--variant")) {
    WARPSMITH_TRY_ASSIGN(variant, arguments.number("--variant", 0, 0, UINT32_MAX));
  }
  WARPSMITH_TRY_ASSIGN(const auto bundle, openBundleOperand(arguments));
  WARPSMITH_TRY_ASSIGN(const Kernel* const kernel, bundle->find(arguments.operands[1]));
  WARPSMITH_TRY_ASSIGN(const RunDevice device, chooseDevice(*bundle, arguments.get("--device")));
  WARPSMITH_TRY_ASSIGN(const HostTensors inputs, readSafetensors(arguments.get("--inputs")));
  WARPSMITH_TRY_ASSIGN(const HostRunResult result, runOnHostTensors(*kernel, inputs, device.device, variant));
  WARPSMITH_TRY(writeSafetensors(arguments.get("--outputs"), result.outputs));
  std::cerr << "ran " << printable(kernel->name()) << " (variant " << printable(result.variant) << ") on "
            << device.description << "\n";
  return absl::OkStatus();
}

}  // namespace

Flag ptxOnlyFlag() { return {"--ptx-only", "", "Ignore the cubins, and let the driver compile the PTX."}; }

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

}  // namespace warpsmith
