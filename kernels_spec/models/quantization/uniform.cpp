// The methods that transformers and the servers define themselves.
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {
namespace {

WeightFormat mxfp4UnderMxfp8() { return WeightFormat::mxfp4().under("e4m3", {1, 32}, "ue8m0"); }

WeightFormat readFp8(Section& config, llvm::StringRef weightScale) {
  const std::string scheme = config.word("activation_scheme", "dynamic");
  const std::string scale = canonicalTypeName(config.word("scale_fmt", "f32"));
  const std::optional<BlockShape> block = blockShapeOf(config.take("weight_block_size"));
  const auto unserved = [&](llvm::StringRef key) {
    return WeightFormat::unserved(config.quote(key) + ", which no kernel reads");
  };
  if (canonicalTypeName(config.word("fmt", "e4m3")) != "e4m3") return unserved("fmt");
  if (scale != "f32" && scale != "ue8m0") return unserved("scale_fmt");
  if (!block && config.has("weight_block_size")) return unserved("weight_block_size");
  if (scheme != "dynamic" && (scheme != "static" || block)) return unserved("activation_scheme");
  if (block) return WeightFormat::fp8(*block, weightScale).under("e4m3", {1, block->k}, scale);
  return WeightFormat::fp8({kWholeSide}).under("e4m3", {scheme == "static" ? kWholeSide : 1}, "f32");
}

class Uniform : public Quantization {
 public:
  Uniform(Section& config, llvm::StringRef method, const FamilyFormats& family) {
    if (method == "fp8") linears_ = readFp8(config, family.fp8Scale);
    if (method == "mxfp8") linears_ = WeightFormat::mxfp8().underItsLike();
    if (method == "mxfp8" && config.word("activation_scheme", "dynamic") == "dynamic" &&
        blockShapeOf(config.take("weight_block_size")).value_or(linears_.block) != linears_.block)
      linears_ = WeightFormat::unserved(config.quote("weight_block_size") + ", but MXFP8 has blocks of 1 x 32");
    experts_ = method == "mxfp4" || family.hasMxfp4Experts ? mxfp4UnderMxfp8() : linears_;
    for (const llvm::StringRef key : {"store_dtype", "expert_dtype"})
      if (const std::string stored = config.word(key, "fp8"); stored == "mxfp4" || stored == "fp4")
        experts_ = mxfp4UnderMxfp8();
      else if (stored != "fp8")
        experts_ = WeightFormat::unserved(config.quote(key) + ", which no kernel reads");
    skipped_.add(config, {"modules_to_not_convert", "ignored_layers"});
    if (!config.has("quant_algo") && !config.has("config_groups")) skipped_.add(config, {"ignore", "exclude_modules"});
    // The first only tells transformers how to load the same files.
    config.accept({"dequantize", "kv_cache_scheme", "is_checkpoint_fp8_serialized"});
  }

  [[nodiscard]] WeightFormat formatOf(const ModuleNames& module) const override {
    if (module.isHead || skipped_.contains(module)) return WeightFormat::unquantised();
    return module.isExpert ? experts_ : linears_;
  }
  [[nodiscard]] bool tellsExpertsApart() const override { return skipped_.tellsExpertsApart(); }

 private:
  WeightFormat linears_ = WeightFormat::unquantised(), experts_;
  ModuleList skipped_{ModuleList::Rules::Components};
};

}  // namespace

std::unique_ptr<Quantization> readUniform(Section& config, llvm::StringRef method, const FamilyFormats& family) {
  return std::make_unique<Uniform>(config, method, family);
}

}  // namespace warpsmith
