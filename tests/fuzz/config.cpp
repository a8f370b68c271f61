// Any bytes are a model's config that gives a plan, or a clean error. Its members "_quant" and "_tensors" stand for
// hf_quant_config.json and a safetensors header.
#include "kernels_spec/limits.h"
#include "kernels_spec/models/family.h"
#include "kernels_spec/models/plan.h"
#include "tests/fuzz/json_mutator.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed) {
  static const std::vector<std::string> words = {"nvfp4",
                                                 "mxfp4",
                                                 "mxfp8",
                                                 "fp8",
                                                 "group",
                                                 "tensor_group",
                                                 "static",
                                                 "gelu",
                                                 "greedy",
                                                 "softmax",
                                                 "moe_layers",
                                                 "mlp_layer_types",
                                                 "text_config",
                                                 "*",
                                                 "re:(a|.)*",
                                                 "awq",
                                                 "gptq",
                                                 "compressed-tensors",
                                                 "quant_algo",
                                                 "MIXED_PRECISION",
                                                 "quantized_layers",
                                                 "config_groups",
                                                 "targets",
                                                 "weights",
                                                 "dynamic",
                                                 "ignore",
                                                 "[!a",
                                                 "*.experts.[0-3]*",
                                                 "-:.*mlp",
                                                 "per_layer_config",
                                                 "group_size",
                                                 "shape",
                                                 "dtype",
                                                 "U8",
                                                 "F4",
                                                 "I32",
                                                 "BF16"};
  return warpsmith::mutateJson(data, size, maxSize, seed, words);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  warpsmith::JsonInput input(data, size);
  if (!input.value) return 0;
  if (input.value->find("model_type") == nullptr) {
    static const std::vector<std::string> types = warpsmith::knownModelTypes(input.file().getContext());
    input.value->set("model_type", types[size % types.size()]);
  }
  // A plan's time goes with its layers, and more of them reach no other code.
  constexpr double kMostLayers = 8;
  for (const warpsmith::Json* level :
       {static_cast<const warpsmith::Json*>(&*input.value), input.value->find("text_config")})
    if (const warpsmith::Json* layers = level != nullptr ? level->find("num_hidden_layers") : nullptr;
        layers != nullptr && layers->number > kMostLayers && layers->number <= warpsmith::kMaxLayers)
      return 0;
  warpsmith::Checkpoint checkpoint{.file = input.file(), .config = *input.value, .quantFile = input.file()};
  if (const warpsmith::Json* quant = input.value->find("_quant")) checkpoint.quantConfig = *quant;
  if (const warpsmith::Json* header = input.value->find("_tensors");
      header != nullptr && failed(warpsmith::parseTensorHeaders(header->compact(), input.file(), checkpoint.tensors)))
    return 0;
  const warpsmith::Parallelism parallelism{.tensor = size % 3 == 0 ? 2 : 1, .expert = size % 2 == 0 ? 2 : 1};
  const std::optional<warpsmith::Plan> plan =
      warpsmith::planModel(checkpoint, parallelism, {{"sm_90a"}, {"sm_120a", true}},
                           [](const warpsmith::Json& /*entry*/, llvm::StringRef /*arch*/) { return std::string(); });
  if (plan) std::ignore = plan->report();
  return 0;
}
