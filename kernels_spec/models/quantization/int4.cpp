// AWQ and GPTQ, whose files hold transposed words of INT4.
#include <list>
#include <map>

#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {
namespace {

using Packing = WeightFormat::Packing;

WeightFormat unserved(const Section& config, llvm::StringRef key, llvm::StringRef why) {
  return WeightFormat::unserved(config.quote(key) + ", but " + why.str());
}

int64_t blockOf(int64_t group) { return group < 1 ? kWholeSide : group; }

class Awq : public Quantization {
 public:
  explicit Awq(Section& config) {
    const int64_t group = config.integer("group_size", config.integer("q_group_size", 128));
    format_ = WeightFormat::int4(blockOf(group), /*hasZeroPoints=*/true, Packing::Awq);
    for (const llvm::StringRef key : {"bits", "w_bit"})
      if (config.integer(key, 4) != 4) format_ = unserved(config, key, "the kernels read integers of 4 bits");
    for (const llvm::StringRef key : {"version", "format"})
      if (config.word(key, "gemm") != "gemm") format_ = unserved(config, key, "only the layout GEMM is read");
    if (!config.flag("zero_point", true)) format_ = unserved(config, "zero_point", "the layout GEMM has zero points");
    quantisesHead_ = config.flag("lm_head", false);
    skipped_.add(config, {"modules_to_not_convert"});
    // These choose transformers' own kernels.
    config.accept({"backend", "do_fuse", "fuse_max_seq_len", "modules_to_fuse", "exllama_config"});
  }

  [[nodiscard]] WeightFormat formatOf(const ModuleNames& module) const override {
    // AutoAWQ looks for the entries in a module's own name alone, and not in what a server fuses it into.
    return (module.isHead && !quantisesHead_) || skipped_.contains({module.own}) ? WeightFormat::unquantised()
                                                                                 : format_;
  }
  [[nodiscard]] bool tellsExpertsApart() const override { return skipped_.tellsExpertsApart(); }

 private:
  WeightFormat format_;
  bool quantisesHead_ = false;
  ModuleList skipped_{ModuleList::Rules::Substrings};
};

/// The fields that `dynamic` may set anew for some modules.
struct GptqFields {
  GptqFields overriddenBy(Section& config) const {
    return {config.integer("bits", bits), config.integer("group_size", group), config.flag("sym", isSymmetric),
            config.flag("desc_act", reorders), config.flag("static_groups", hasStaticGroups)};
  }

  [[nodiscard]] WeightFormat format(const Section& config, Packing packing) const {
    if (bits != 4) return unserved(config, "bits", "the kernels read integers of 4 bits");
    if (reorders && group > 0 && !hasStaticGroups)
      return unserved(config, "desc_act", "a scale block must be a run of k");
    return WeightFormat::int4(blockOf(group), !isSymmetric, packing);
  }

  int64_t bits = 4, group = 128;
  bool isSymmetric = true, reorders = false, hasStaticGroups = false;
};

class Gptq : public Quantization {
 public:
  explicit Gptq(Section& config) {
    const std::string layout = config.word("checkpoint_format", config.word("format", "gptq"));
    const Packing packing = layout == "gptq_v2" ? Packing::GptqV2 : Packing::Gptq;
    const GptqFields fields = GptqFields().overriddenBy(config);
    format_ = fields.format(config, packing);
    if ((layout != "gptq" && layout != "gptq_v2") || config.word("pack_dtype", "int32") != "int32") {
      format_ =
          WeightFormat::unserved(config.path() + " has the layout " + layout + " in " +
                                 config.word("pack_dtype", "int32") + ", but only gptq and gptq_v2 in int32 are read");
    } else {
      readOverrides(config.section("dynamic"), fields, packing);
    }
    quantisesHead_ = config.flag("lm_head", false);
    listsModules_ = config.has("modules_in_block_to_quantize");
    listed_.add(config, {"modules_in_block_to_quantize"});
    // How it was calibrated, and which of transformers' own kernels to use.
    config.accept({"damp_percent",
                   "damp_auto_increment",
                   "true_sequential",
                   "act_group_aware",
                   "mse",
                   "dataset",
                   "tokenizer",
                   "batch_size",
                   "model_seqlen",
                   "pad_token_id",
                   "max_input_length",
                   "cache_block_outputs",
                   "block_name_to_quantize",
                   "module_name_preceding_first_block",
                   "model_name_or_path",
                   "model_file_base_name",
                   "meta",
                   "backend",
                   "use_exllama",
                   "exllama_config",
                   "use_cuda_fp16"});
  }

  [[nodiscard]] WeightFormat formatOf(const ModuleNames& module) const override {
    if (module.isHead ? !quantisesHead_ : listsModules_ && !listed_.contains({module.own}))
      return WeightFormat::unquantised();
    const Json* pattern = patterns_.find(module);
    return pattern != nullptr ? overrides_.at(pattern) : format_;
  }
  [[nodiscard]] bool tellsExpertsApart() const override {
    return patterns_.tellsExpertsApart() || listed_.tellsExpertsApart();
  }

 private:
  /// "-:" before a regex leaves its modules unquantised. The first that matches counts.
  void readOverrides(const Section& dynamic, const GptqFields& usual, Packing packing) {
    for (const auto& [key, value, position] : dynamic.members()) {
      llvm::StringRef regex = key;
      const bool skips = regex.consume_front("-:");
      regex.consume_front("+:");
      Json& pattern = sources_.emplace_back(regex);
      pattern.position = position;
      patterns_.add(dynamic, pattern);
      Section own = dynamic.child(key, &value);
      overrides_[&pattern] = skips ? WeightFormat::unquantised() : usual.overriddenBy(own).format(own, packing);
      own.accept({"mse"});
      own.reportUnread();
    }
  }

  WeightFormat format_;
  bool quantisesHead_ = false, listsModules_ = false;
  ModuleList listed_{ModuleList::Rules::Substrings}, patterns_{ModuleList::Rules::Regexes};
  std::list<Json> sources_;
  std::map<const Json*, WeightFormat> overrides_;
};

}  // namespace

std::unique_ptr<Quantization> readAwq(Section& config) { return std::make_unique<Awq>(config); }
std::unique_ptr<Quantization> readGptq(Section& config) { return std::make_unique<Gptq>(config); }

}  // namespace warpsmith
