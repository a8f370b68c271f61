#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {
namespace {

class Unserved : public Quantization {
 public:
  explicit Unserved(std::string why) : why_(std::move(why)) {}

  [[nodiscard]] WeightFormat formatOf(const ModuleNames& /*module*/) const override {
    return WeightFormat::unserved(why_);
  }

 private:
  std::string why_;
};

/// ModelOpt's own file has its fields under "quantization", and so may a copy of that in the config.
Section modelOptFields(Section file) {
  if (!file.has("quantization")) return file;
  Section fields = file.section("quantization");
  file.accept({"producer", "quant_method"});
  file.reportUnread();
  return fields;
}

std::unique_ptr<Quantization> readWithModelOpt(Section& inConfig, Section& beside, const FamilyFormats& family) {
  const std::string method = inConfig.word("quant_method");
  Section& newest = beside.has("quant_algo") ? beside : inConfig;
  const bool isOtherTool = !method.empty() && method != "fp8" && !method.starts_with("modelopt");
  if (&newest == &beside &&
      (isOtherTool || inConfig.word("quant_algo", beside.word("quant_algo")) != beside.word("quant_algo")))
    beside.fail(*beside.take("quant_algo"), beside.quote("quant_algo") + ", but the config's " +
                                                inConfig.quote(isOtherTool ? "quant_method" : "quant_algo"));
  const Section groups = inConfig.section("config_groups");
  // The config repeats what the file beside it says.
  inConfig.accept({"group_size", "ignore", "exclude_modules", "quantized_layers", "producer", "moe_quant_algo",
                   "kv_cache_scheme", "kv_cache_quant_algo"});
  // ModelOpt may have started from an FP8 checkpoint. Its lists are then of what it left in FP8.
  const bool startedFromFp8 = method == "fp8" && inConfig.has("weight_block_size");
  Section none = inConfig.child("", nullptr);
  std::unique_ptr<Quantization> base =
      readUniform(startedFromFp8 ? inConfig : none, startedFromFp8 ? "fp8" : "", family);
  return readModelOpt(newest, groups, std::move(base));
}

}  // namespace

std::unique_ptr<Quantization> readQuantization(Section inConfig, Section beside, const FamilyFormats& family) {
  inConfig = modelOptFields(std::move(inConfig));
  beside = modelOptFields(std::move(beside));
  Section& config = inConfig.exists() || !beside.exists() ? inConfig : beside;
  const std::string method = config.word("quant_method");
  std::unique_ptr<Quantization> read;
  if (inConfig.has("quant_algo") || beside.has("quant_algo"))
    read = readWithModelOpt(inConfig, beside, family);
  else if (method == "fp8" || method == "mxfp8" || method == "mxfp4" || config.members().empty())
    read = readUniform(config, method, family);
  else if (method == "compressed_tensors")
    read = readCompressedTensors(config);
  else if (method == "awq")
    read = readAwq(config);
  else if (method == "gptq")
    read = readGptq(config);
  else
    return std::make_unique<Unserved>(config.quote("quant_method") + ", and no kernel reads that method's weights");
  inConfig.reportUnread();
  beside.reportUnread();
  return read;
}

std::optional<BlockShape> blockShapeOf(const Json* list) {
  const auto isSize = [](const Json& size) {
    return size.isInteger() && size.number >= 1 && size.number <= kWholeSide;
  };
  if (list == nullptr || list->items.size() != 2 || !llvm::all_of(list->items, isSize)) return std::nullopt;
  return BlockShape{static_cast<int64_t>(list->items[0].number), static_cast<int64_t>(list->items[1].number)};
}

}  // namespace warpsmith
