// NVIDIA's ModelOpt: one algorithm for the model, or with MIXED_PRECISION one for each module that it lists.
#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {
namespace {

WeightFormat formatOfAlgorithm(Section& fields) {
  const std::string algorithm = fields.word("quant_algo");
  const int64_t group = fields.integer("group_size", 0);
  for (const llvm::StringRef key : {"pre_quant_scale", "has_zero_point"})
    if (fields.flag(key, false)) return WeightFormat::unserved(fields.quote(key) + ", which no kernel applies");
  WeightFormat format;
  if (algorithm == "fp8") return WeightFormat::fp8({kWholeSide}).under("e4m3", {kWholeSide}, "f32");
  if (algorithm == "w8a16_fp8") return WeightFormat::fp8({kWholeSide});
  if (algorithm == "fp8_per_channel_per_token") return WeightFormat::fp8({}).underItsLike();
  // Despite its name, the servers quantise its activations as DeepSeek's.
  if (algorithm == "fp8_pb_wo") format = WeightFormat::fp8({128, 128}).underItsLike();
  if (algorithm == "mxfp8") format = WeightFormat::mxfp8().underItsLike();
  if (algorithm == "nvfp4") format = WeightFormat::nvfp4().underItsLike();
  if (algorithm == "w4a16_nvfp4") format = WeightFormat::nvfp4();
  if (algorithm == "w4a8_mxfp4_fp8") format = WeightFormat::mxfp4();
  if (!format.isServed()) return WeightFormat::unserved(fields.quote("quant_algo") + ", which no kernel reads");
  if (group == 0 || group == format.block.k) return format;
  return WeightFormat::unserved(fields.quote("group_size") + ", but " + format.description + " has " +
                                std::to_string(format.block.k));
}

bool quantisesWeightsAlone(const Section& groups) {
  return !groups.members().empty() && llvm::all_of(groups.members(), [](const JsonMember& group) {
    return group.value.find("weights") != nullptr && group.value.find("input_activations") == nullptr;
  });
}

class ModelOpt : public Quantization {
 public:
  ModelOpt(Section& config, const Section& groups, std::unique_ptr<Quantization> base)
      : base_(std::move(base)), listsExclusions_(config.has("exclude_modules") || config.has("ignore")) {
    excluded_.add(config, {"exclude_modules", "ignore"});
    const Section layers = config.section("quantized_layers");
    config.accept({"producer", "kv_cache_quant_algo", "kv_cache_scheme", "kv_cache_quantized_layers",
                   "kv_cache_schema_version", "kv_cache_deployment_supported"});
    if (config.word("quant_algo") == "mixed_precision") {
      config.accept({"group_size"});
      if (!layers.exists()) config.fail(*config.take("quant_algo"), "MIXED_PRECISION needs the field quantized_layers");
      for (const JsonMember& layer : layers.members()) addLayer(layers, layer);
      return;
    }
    everywhere_ = formatOfAlgorithm(config);
    if (quantisesWeightsAlone(groups)) everywhere_->activations = {};
  }

  [[nodiscard]] WeightFormat formatOf(const ModuleNames& module) const override {
    if (everywhere_ && module.isHead && !listsExclusions_) return WeightFormat::unquantised();
    if (everywhere_) return excluded_.contains(module) ? base_->formatOf(module) : *everywhere_;
    // A layer's experts are mostly listed as one.
    for (const llvm::StringRef name : llvm::concat<const std::string>(module.own, module.fused))
      for (llvm::StringRef holder = name;; holder = holder.rsplit('.').first) {
        if (const auto found = formatOf_.find(holder); found != formatOf_.end()) return formats_[found->second];
        if (!holder.contains('.')) break;
      }
    return base_->formatOf(module);
  }
  [[nodiscard]] bool tellsExpertsApart() const override {
    return listsExperts_ || excluded_.tellsExpertsApart() || base_->tellsExpertsApart();
  }

 private:
  void addLayer(const Section& layers, const JsonMember& layer) {
    listsExperts_ |= llvm::StringRef(layer.key).contains(".experts.");
    const auto [known, isNew] = numbers_.try_emplace(layer.value.compact(), formats_.size());
    formatOf_[layer.key] = known->second;
    if (!isNew) return;
    Section fields = layers.child(layer.key, &layer.value);
    formats_.push_back(formatOfAlgorithm(fields));
    fields.reportUnread();
  }

  std::unique_ptr<Quantization> base_;
  ModuleList excluded_{ModuleList::Rules::Globs};
  std::optional<WeightFormat> everywhere_;
  std::vector<WeightFormat> formats_;
  /// Indices of `formats_`: by a description's JSON, and by module.
  llvm::StringMap<size_t> numbers_, formatOf_;
  bool listsExperts_ = false;
  /// Without the list, ModelOpt's default holds: it leaves out the head.
  bool listsExclusions_;
};

}  // namespace

std::unique_ptr<Quantization> readModelOpt(Section& config, const Section& groups, std::unique_ptr<Quantization> base) {
  return std::make_unique<ModelOpt>(config, groups, std::move(base));
}

}  // namespace warpsmith
