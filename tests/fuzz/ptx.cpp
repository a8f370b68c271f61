// The simulator refuses any PTX with a message, or runs it without touching memory that it was not given.
#include <cstring>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/machine.h"
#include "runtime/simulator/machine/tensor_map.h"

namespace warpsmith::sim {
namespace {

constexpr uint64_t kBufferBytes = 4096;
constexpr uint64_t kInstructionLimit = 2000;

/// A parameter of 128 bytes gets a tensor map, and any other is filled with the address of a buffer.
void run(const std::shared_ptr<const Module>& module, const Kernel& kernel) {
  Machine machine;
  const uint64_t buffer = machine.memory.allocate(kBufferBytes);
  const TensorMap map(cu::TensorMapType::Uint8, buffer, {{128, 32}}, {{128}}, {{128, 8}},
                      cu::TensorMapSwizzle::Bytes128);
  std::vector<uint64_t> addresses(kernel.parameterBytes / sizeof buffer + 1, buffer);
  cu::TensorMap encoded{};
  std::memcpy(encoded.opaque, &map, sizeof map);
  std::vector<void*> arguments;
  arguments.reserve(kernel.parameters.size());
  for (const Kernel::Parameter& parameter : kernel.parameters) {
    arguments.push_back(parameter.bytes == sizeof encoded ? encoded.opaque : addresses.data());
  }
  const cu::LaunchConfig config{.grid = {2}, .block = {128}, .sharedBytes = 8192};
  machine.enqueue(0, {std::make_shared<const Launch>(makeLaunch(module, kernel, {}, config, arguments.data()))});
  machine.run(kInstructionLimit);
}

}  // namespace
}  // namespace warpsmith::sim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpsmith::sim;
  try {
    const auto module = parseModule(std::string(data, data + size));
    if (!module->kernels.empty()) run(module, module->kernels.front());
  } catch (const Fault& fault) {
    if (fault.message.empty()) __builtin_trap();
  }
  return 0;
}
