#include "kernels_spec/models/weight_format.h"

#include "kernels_spec/keys/spelling.h"
#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {
namespace {

Json field(const Json& object, llvm::StringRef key) {
  const Json* value = object.find(key);
  return value != nullptr ? *value : Json();
}

std::string word(const Json& object, llvm::StringRef key) { return foldSpelling(field(object, key).text); }

Json operand(llvm::StringRef type, const Json& rows, const Json& columns, llvm::StringRef scale) {
  return Json::object({{"type", type}, {"block", Json::list({rows, columns})}, {"scale", scale}});
}

WeightFormat blockFp8(const Json& block, llvm::StringRef activationScale, llvm::StringRef weightScale) {
  const bool valid = block.items.size() == 2 &&
                     llvm::all_of(block.items, [](const Json& size) { return size.isInteger() && size.number >= 1; });
  if (!valid) return {"FP8 in blocks of " + block.excerpt()};
  return {llvm::formatv("FP8 with {0} scales per {1} x {2}", weightScale, block.items[0].compact(),
                        block.items[1].compact()),
          operand("e4m3", 1, block.items[1], activationScale),
          operand("e4m3", block.items[0], block.items[1], weightScale)};
}

WeightFormat mxfp8() { return {"MXFP8", operand("e4m3", 1, 32, "ue8m0"), operand("e4m3", 1, 32, "ue8m0")}; }

WeightFormat mxfp4() {
  return {"MXFP4, multiplied by MXFP8 activations", operand("e4m3", 1, 32, "ue8m0"), operand("e2m1", 1, 32, "ue8m0")};
}

WeightFormat nvfp4(llvm::StringRef description) {
  return {description.str(), operand("e2m1", 1, 16, "ue4m3"), operand("e2m1", 1, 16, "ue4m3")};
}

WeightFormat readFp8(const Json& config, llvm::StringRef weightScale) {
  const Json* block = config.find("weight_block_size");
  if (block == nullptr) return {"FP8 with one scale per tensor"};
  if (word(config, "activation_scheme") == "static") return {"FP8 with static activation scales"};
  const std::string type = canonicalTypeName(word(config, "fmt"));
  if (!type.empty() && type != "e4m3") return {"FP8 of the format " + Json(type).excerpt()};
  const bool powersOfTwo = canonicalTypeName(word(config, "scale_fmt")) == "ue8m0";
  return blockFp8(*block, powersOfTwo ? "ue8m0" : "f32", weightScale);
}

WeightFormat readCompressedGroup(const Json& group) {
  const Json weights = field(group, "weights");
  const Json activations = field(group, "input_activations");
  const std::string strategy = word(weights, "strategy");
  const Json bits = field(weights, "num_bits");
  const Json groupSize = field(weights, "group_size");
  const bool isFloat = word(weights, "type") == "float";
  const std::string name = (isFloat ? "FP" : "INT") + bits.excerpt();
  if (isFloat && activations.is(Json::Kind::Null)) return {name + " with unquantised activations"};
  if (field(group, "targets") != Json::list({"Linear"})) return {name + " in only some modules"};
  if (isFloat && field(activations, "num_bits") == bits && field(activations, "dynamic") != Json(false)) {
    if (bits == 8 && strategy == "block") return blockFp8(field(weights, "block_structure"), "f32", "f32");
    if (bits == 8 && strategy == "group" && groupSize == 32) return mxfp8();
    if (bits == 4 && strategy == "group" && groupSize == 32) return {"MXFP4", mxfp4().weights, mxfp4().weights};
  }
  if (isFloat && bits == 4 && strategy == "tensor_group" && groupSize == 16)
    return nvfp4("NVFP4 (give the kernels the reciprocals of its global scales)");
  return {name + " with one scale per " + strategy};
}

WeightFormat readModelOpt(const Json& config) {
  const std::string algorithm = word(config, "quant_algo");
  if (algorithm == "nvfp4" && (config.find("group_size") == nullptr || field(config, "group_size") == 16))
    return nvfp4("NVFP4");
  if (algorithm == "mxfp8") return mxfp8();
  return {algorithm == "fp8" ? "FP8 with one scale per tensor" : field(config, "quant_algo").excerpt()};
}

}  // namespace

WeightFormat readWeightFormat(const Json& quantization, llvm::StringRef fp8Scale) {
  if (quantization.is(Json::Kind::Null)) return {"not quantised"};
  const std::string method = word(quantization, "quant_method");
  if (quantization.find("quant_algo") != nullptr) return readModelOpt(quantization);
  if (method == "fp8") return readFp8(quantization, fp8Scale);
  if (method == "mxfp8") return mxfp8();
  if (method == "mxfp4") return mxfp4();
  if (method != "compressed_tensors")
    return {"quantised by the method " + field(quantization, "quant_method").excerpt()};
  const Json groups = field(quantization, "config_groups");
  if (groups.members.size() != 1) return {"quantised in several formats"};
  return readCompressedGroup(groups.members.front().value);
}

}  // namespace warpsmith
