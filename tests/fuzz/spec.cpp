// Any bytes are a spec that gives valid kernels, or a clean error. What parses also prints and parses again.
#include "kernels_spec/spec.h"

#include <cstdlib>

#include "mlir/IR/Verifier.h"
#include "tests/fuzz/json_input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  warpsmith::JsonInput input(data, size);
  if (!input.value) return 0;
  const std::optional<warpsmith::Json> again = warpsmith::parseJson(input.value->pretty(), input.file());
  if (again != input.value) std::abort();
  input.loadDialects();
  const mlir::OwningOpRef<mlir::ModuleOp> kernels = warpsmith::buildKernels(*input.value, input.file());
  if (kernels && failed(mlir::verify(*kernels))) std::abort();
  return 0;
}
