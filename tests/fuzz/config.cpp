// Any bytes are a model's config that gives a plan, or a clean error.
#include "kernels_spec/models/plan.h"
#include "tests/fuzz/json_input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  warpsmith::JsonInput input(data, size);
  if (!input.value) return 0;
  const warpsmith::Parallelism parallelism{.tensor = size % 3 == 0 ? 2 : 1, .expert = size % 2 == 0 ? 2 : 1};
  const std::optional<warpsmith::Plan> plan = warpsmith::planModel(
      {input.file(), *input.value}, parallelism, [](const warpsmith::Json& /*entry*/) { return std::string(); });
  if (plan) plan->report();
  return 0;
}
