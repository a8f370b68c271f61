// Any bytes are a family's definitions that give values for their member "config", or a fault with a message.
#include "kernels_spec/models/formula.h"

#include <cstdlib>

#include "tests/fuzz/json_input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  const warpsmith::JsonInput input(data, size);
  if (!input.value || input.value->find("config") == nullptr) return 0;
  warpsmith::Formulas formulas(*input.value, {input.value->find("config")});
  formulas.bindRanks(2, 1);
  formulas.bindLayer(1);
  std::ignore = formulas.expand(*input.value).compact();
  if (formulas.fault() && formulas.fault()->message.empty()) std::abort();
  return 0;
}
