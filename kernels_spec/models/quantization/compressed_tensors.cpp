// compressed-tensors: groups of targets, each with a scheme for its weights and one for its activations.
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {
namespace {

/// The library's QuantizationArgs, with its defaults.
struct Scheme {
  explicit Scheme(Section arguments)
      : isFloat(arguments.word("type", "int") == "float"),
        isSymmetric(arguments.flag("symmetric", true)),
        bits(arguments.integer("num_bits", 8)),
        scaleType(canonicalTypeName(arguments.word("scale_dtype"))) {
    const int64_t group = arguments.integer("group_size", 0);
    strategy = arguments.word("strategy", group > 0 ? "group" : group == -1 ? "channel" : "tensor");
    const std::optional<BlockShape> structure = blockShapeOf(arguments.take("block_structure"));
    if (strategy == "tensor") block = {kWholeSide};
    if (strategy == "channel" || strategy == "token") block = BlockShape();
    if ((strategy == "group" || strategy == "tensor_group") && group > 0) block = {1, group};
    if (strategy == "block") block = structure;
    const Json* dynamic = arguments.take("dynamic");
    isDynamic = dynamic != nullptr && *dynamic != Json(false);
    const Json* order = arguments.take("actorder");
    reordersGroups = order != nullptr && llvm::is_contained({Json(true), Json("group"), Json("dynamic")}, *order);
    arguments.accept({"observer", "observer_kwargs", "zp_dtype"});
    arguments.reportUnread();
  }

  [[nodiscard]] bool isMicroscaled() const { return isFloat && strategy == "group" && block == BlockShape{1, 32}; }
  [[nodiscard]] bool isNvfp4() const {
    return isFloat && bits == 4 && strategy == "tensor_group" && block == BlockShape{1, 16};
  }

  bool isFloat, isSymmetric, isDynamic = false, reordersGroups = false;
  int64_t bits;
  std::string scaleType, strategy;
  std::optional<BlockShape> block;
};

WeightFormat weightsOf(const Scheme& weights, llvm::StringRef storage) {
  if (!weights.block || (weights.isFloat && !weights.isSymmetric)) return {};
  const auto isStoredAs = [&](std::initializer_list<llvm::StringRef> names) {
    return storage.empty() || storage == "mixed_precision" || llvm::is_contained(names, storage);
  };
  if (!weights.isFloat && weights.bits == 4 && weights.block->rows == 1 && isStoredAs({"pack_quantized"}))
    return WeightFormat::int4(weights.block->k, !weights.isSymmetric, WeightFormat::Packing::Int32);
  if (weights.isNvfp4() && isStoredAs({"nvfp4_pack_quantized"})) {
    WeightFormat format = WeightFormat::nvfp4();
    format.hasReciprocalGlobalScales = true;
    return format;
  }
  if (weights.isMicroscaled() && weights.bits == 4 && isStoredAs({"mxfp4_pack_quantized"}))
    return WeightFormat::mxfp4();
  if (!weights.isFloat || weights.bits != 8 || !isStoredAs({"float_quantized", "naive_quantized", "mxfp8_quantized"}))
    return {};
  const bool hasFloatScales = llvm::is_contained({"f32", "bf16", "f16"}, weights.scaleType);
  return weights.isMicroscaled() && !hasFloatScales ? WeightFormat::mxfp8() : WeightFormat::fp8(*weights.block);
}

/// 16-bit activations serve any others, and are more exact.
WeightFormat withActivations(const WeightFormat& format, const Scheme& weights, const Scheme& activations) {
  if (!format.isQuantised() || !activations.isFloat || !activations.isSymmetric || !activations.block) return format;
  if (format.name == "fp8" && activations.bits == 8)
    return format.under(
        "e4m3", {activations.isDynamic ? 1 : kWholeSide, activations.isDynamic ? format.block.k : kWholeSide}, "f32");
  if (format.name == "mxfp4" && activations.bits == 8) return format.under("e4m3", format.block, format.scale);
  return weights.isFloat && activations.bits == weights.bits ? format.underItsLike() : format;
}

WeightFormat readGroup(Section group, llvm::StringRef storage) {
  const std::string own = group.word("format", storage);
  const Section activations = group.section("input_activations");
  const Section stored = group.section("weights");
  group.accept({"targets"});
  group.reportUnread();
  if (!stored.exists()) return WeightFormat::unquantised();
  const Scheme weights(stored);
  if (weights.reordersGroups)
    return WeightFormat::unserved(stored.quote("actorder") + ", but a scale block must be a run of k");
  const WeightFormat format = weightsOf(weights, own);
  if (format.isServed()) return activations.exists() ? withActivations(format, weights, Scheme(activations)) : format;
  return WeightFormat::unserved(stored.path() + " are " + (weights.isFloat ? "FP" : "INT") +
                                std::to_string(weights.bits) + " with one scale per " + weights.strategy +
                                (own.empty() ? "" : " in the format " + own) + ", which no kernel reads");
}

/// A rotation of the weights alone was applied before they were saved.
bool rotatesActivations(const Json& value) {
  if (const Json* place = value.find("location"))
    return place->text != "weight_input" && place->text != "weight_output" && place->text != "q_attn" &&
           place->text != "k_cache";
  return llvm::any_of(value.items, rotatesActivations) ||
         llvm::any_of(value.members, [](const JsonMember& member) { return rotatesActivations(member.value); });
}

class CompressedTensors : public Quantization {
 public:
  explicit CompressedTensors(Section& config) {
    const std::string storage = config.word("format");
    const Section groups = config.section("config_groups");
    for (const auto& [name, value, position] : groups.members()) addGroup(groups, name, value, storage);
    ignored_.add(config, {"ignore"});
    if (const Json* transforms = config.take("transform_config");
        transforms != nullptr && rotatesActivations(*transforms))
      obstacle_ = config.path() + ".transform_config rotates activations between the modules, which no kernel does";
    if (Section sparsity = config.section("sparsity_config"); sparsity.word("format", "dense") != "dense")
      obstacle_ = sparsity.quote("format") + ", which no kernel reads";
    if (config.word("quantization_status", "compressed") != "compressed" && !formats_.empty() && storage == "dense")
      obstacle_ = config.quote("quantization_status") + ", so the files hold the weights before quantising";
    config.accept({"kv_cache_scheme", "global_compression_ratio", "version", "compressed_tensors_version"});
  }

  /// As in the library, a name comes before a regex, and that before a class.
  [[nodiscard]] WeightFormat formatOf(const ModuleNames& module) const override {
    if (!obstacle_.empty()) return WeightFormat::unserved(obstacle_);
    const ModuleNames itsClass{.fused = {"Linear"}};
    if (ignored_.contains(module) || ignored_.contains(itsClass)) return WeightFormat::unquantised();
    const Json* target = targets_.find(module);
    if (target == nullptr) target = targets_.find(itsClass);
    return target != nullptr ? formats_[groupOf_.at(target)] : WeightFormat::unquantised();
  }
  [[nodiscard]] bool tellsExpertsApart() const override {
    return ignored_.tellsExpertsApart() || targets_.tellsExpertsApart();
  }

 private:
  void addGroup(const Section& groups, llvm::StringRef name, const Json& value, llvm::StringRef storage) {
    // A preset has just its name and its targets.
    const bool isPreset = value.is(Json::Kind::List);
    Section group = isPreset ? groups : groups.child(name, &value);
    for (const Json* target : group.texts(isPreset ? name : "targets")) {
      targets_.add(group, *target);
      groupOf_[target] = formats_.size();
    }
    formats_.push_back(isPreset ? WeightFormat::unserved(groups.path() + " names the preset " + name.str() +
                                                         ", and does not spell out its scheme")
                                : readGroup(group, storage));
  }

  std::vector<WeightFormat> formats_;
  ModuleList targets_{ModuleList::Rules::Exact}, ignored_{ModuleList::Rules::Exact};
  llvm::DenseMap<const Json*, size_t> groupOf_;
  /// Why no module is served, if none is.
  std::string obstacle_;
};

}  // namespace

std::unique_ptr<Quantization> readCompressedTensors(Section& config) {
  return std::make_unique<CompressedTensors>(config);
}

}  // namespace warpsmith
