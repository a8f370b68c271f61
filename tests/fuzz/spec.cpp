// Any bytes are a spec that gives valid kernels, or a clean error. What parses also prints and parses again.
#include "kernels_spec/spec.h"

#include <cstdlib>
#include <set>

#include "kernels_spec/spec_outline.h"
#include "mlir/IR/Verifier.h"
#include "tests/fuzz/json_mutator.h"

namespace warpsmith {
namespace {

/// Every key and choice of every op.
std::vector<std::string> wordsOfTheSchema() {
  Json schema = specSchema();
  std::vector<Json*> values;
  collectValues(schema, values);
  std::set<std::string> words;
  for (const Json* value : values) {
    if (value->is(Json::Kind::Text) && !llvm::StringRef(value->text).contains(' ')) words.insert(value->text);
    for (const JsonMember& member : value->members) words.insert(member.key);
  }
  return {words.begin(), words.end()};
}

}  // namespace
}  // namespace warpsmith

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed) {
  static const std::vector<std::string> words = warpsmith::wordsOfTheSchema();
  return warpsmith::mutateJson(data, size, maxSize, seed, words);
}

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
