// The simulator refuses any PTX with a message, or runs it without touching memory that it was not given.
#include <cctype>
#include <cstring>
#include <random>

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

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);

/// Half of the edits change one digit, which keeps the syntax and reaches the fields of descriptors and addresses.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<size_t> digits;
  bool isInNumber = false;
  for (size_t i = 1; i < size; ++i) {
    const bool isDigit = std::isdigit(data[i]) != 0;
    isInNumber = (isDigit && std::strchr(" +{", data[i - 1]) != nullptr) || (isInNumber && std::isalnum(data[i]) != 0);
    if (isInNumber && isDigit) digits.push_back(i);
  }
  if (digits.empty() || random() % 2 == 0) return LLVMFuzzerMutate(data, size, maxSize);
  data[digits[random() % digits.size()]] = '0' + random() % 10;
  return size;
}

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
