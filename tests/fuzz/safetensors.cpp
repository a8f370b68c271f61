// Reads any bytes as a tensor file. What was read must survive being written and read again.
#include "runtime/harness/safetensors.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpsmith;
  const absl::StatusOr<HostTensors> tensors = parseSafetensors({reinterpret_cast<const char*>(data), size});
  if (!tensors.ok()) return 0;
  const HostTensors again = parseSafetensors(serializeSafetensors(*tensors)).value();
  for (const auto& [name, tensor] : *tensors) {
    if (again.at(name).shape != tensor.shape || again.at(name).bytes != tensor.bytes) std::abort();
    if (tensor.values().empty() != tensor.bytes.empty()) std::abort();
  }
  return 0;
}
