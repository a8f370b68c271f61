#include "kernels_spec/models/plan.h"

#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/models/family.h"
#include "kernels_spec/models/formula.h"
#include "kernels_spec/models/skipped_modules.h"
#include "kernels_spec/models/weight_format.h"
#include "kernels_spec/text_file.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

/// The language model's own fields come before those of a multimodal wrapper.
std::vector<const Json*> configLevels(const Json& config) {
  if (const Json* text = config.find("text_config")) return {text, &config};
  return {&config};
}

const Json* findField(const Json& config, llvm::StringRef key) {
  for (const Json* level : configLevels(config)) {
    if (const Json* value = level->find(key)) return value;
  }
  return nullptr;
}

Json quantizationOf(const ModelConfig& model) {
  if (const Json* beside = model.quantConfig.find("quantization")) return *beside;
  const Json* inside = findField(model.config, "quantization_config");
  return inside != nullptr ? *inside : model.quantConfig;
}

/// Evaluates a family for one config and one parallelism.
class Planner {
 public:
  Planner(const Json& family, const ModelConfig& model, const SkippedModules& skipped, Parallelism parallelism)
      : skipped_(skipped),
        parallelism_(parallelism),
        formulas_(family, configLevels(model.config)),
        format_(readWeightFormat(quantizationOf(model), formulas_.get("fp8_scale_type").text)) {
    setParallelism(parallelism);
    const Json layers = formulas_.get("layers");
    if (layers.number > kMaxLayers) {
      formulas_.fail(llvm::formatv("{0} layers are more than the limit of {1}", layers.compact(), kMaxLayers),
                     layers.position);
    }
    if (formulas_.fault()) return;
    layers_ = static_cast<int64_t>(layers.number);
    for (const Json& linear : family.find("linears")->items) addLinear(linear);
    for (const Json& pattern : family.find("kernels")->items) {
      if (!layersWith(pattern).empty()) groups_.push_back(formulas_.expand(Json::list({pattern})).items);
    }
  }

  const std::optional<ConfigFault>& fault() const { return formulas_.fault(); }
  const WeightFormat& format() const { return format_; }
  /// Entries and gaps. A group's later kernels only serve its first.
  const std::vector<std::vector<Json>>& groups() const { return groups_; }

 private:
  void setParallelism(Parallelism parallelism) {
    formulas_.bind("tp", parallelism.tensor);
    formulas_.bind("ep", parallelism.expert);
  }

  /// Leaves `layer` bound to one of them.
  std::vector<int64_t> layersWith(const Json& pattern) {
    std::vector<int64_t> layers;
    for (int64_t layer = 0; layer < layers_ && !fault(); ++layer) {
      formulas_.bind("layer", layer);
      if (formulas_.applies(pattern)) layers.push_back(layer);
    }
    if (!layers.empty()) formulas_.bind("layer", layers.front());
    return layers;
  }

  void addGap(const std::string& what, const std::string& why) {
    groups_.push_back({Json::object({{"name", what}, {"uncovered", why}})});
  }

  void addLinear(const Json& pattern) {
    const std::vector<int64_t> layers = layersWith(pattern);
    if (layers.empty()) return;
    const Json linear = expandShape(pattern, parallelism_);
    if (fault()) return;
    const std::string& name = linear.find("name")->text;
    const Json* ownFormat = linear.find("quantization");
    const WeightFormat format = ownFormat != nullptr ? readWeightFormat(*ownFormat, "f32") : format_;
    const auto isSkipped = [&](int64_t layer) {
      return llvm::any_of(linear.find("modules")->items,
                          [&](const Json& module) { return skipped_.contains(layer, module.text); });
    };
    if (!format.blockScaled())
      return addGap(
          name, "the weights are " + format.description + ", and our GEMMs take only block-scaled FP8, FP6 and FP4");
    if (llvm::all_of(layers, isSkipped)) return addGap(name, "the checkpoint leaves these weights unquantised");
    if (!checkBlocks(linear, expandShape(pattern, {}), *format.weights.find("block"))) {
      return addGap(name, "its parts do not end on scale blocks, so they cannot be one GEMM");
    }
    double rows = 0;
    for (const Json& part : linear.find("n")->items) rows += part.number;
    formulas_.bind("name", name);
    formulas_.bind("n", rows);
    formulas_.bind("k", *linear.find("k"));
    formulas_.bind("a", format.activations);
    formulas_.bind("b", format.weights);
    groups_.push_back(formulas_.expand(*pattern.find("kernels")).items);
  }

  Json expandShape(Json pattern, Parallelism parallelism) {
    pattern.set("kernels", Json());
    setParallelism(parallelism);
    Json linear = formulas_.expand(pattern);
    setParallelism(parallelism_);
    return linear;
  }

  /// Fails if a rank's share cuts a scale block. Returns whether the stacked parts can share one scale tensor.
  bool checkBlocks(const Json& shard, const Json& whole, const Json& block) {
    const auto isAligned = [&](const Json& share, const Json& size, const Json& blockSize) {
      const bool aligned = std::fmod(share.number, blockSize.number) == 0;
      if (!aligned && share != size) {
        formulas_.fail(llvm::formatv("{0}: a rank's share of {1} is {2}, which cuts a scale block of {3}",
                                     shard.find("name")->text, size.compact(), share.compact(), blockSize.compact()));
      }
      return aligned;
    };
    if (fault()) return false;
    isAligned(*shard.find("k"), *whole.find("k"), block.items[1]);
    const std::vector<Json>& parts = shard.find("n")->items;
    bool stacks = true;
    for (size_t i = 0; i < parts.size(); ++i) {
      stacks &= isAligned(parts[i], whole.find("n")->items[i], block.items[0]) || i + 1 == parts.size();
    }
    return stacks;
  }

  const SkippedModules& skipped_;
  Parallelism parallelism_;
  Formulas formulas_;
  WeightFormat format_;
  int64_t layers_ = 0;
  std::vector<std::vector<Json>> groups_;
};

/// What to pass instead, when the fault comes from the parallelism.
std::string wayOut(Parallelism asked, llvm::function_ref<bool(Parallelism)> works) {
  if (!works({})) return "";
  const std::string given = llvm::formatv(" (--tp {0} --ep {1}); ", asked.tensor, asked.expert);
  for (int64_t expert = 1; expert <= asked.tensor; ++expert) {
    if (asked.tensor % expert == 0 && works({asked.tensor, expert})) {
      return given + llvm::formatv("use --ep {0}, which {1}", expert,
                                   expert == asked.tensor ? "keeps each expert whole" : "works with this --tp")
                         .str();
    }
  }
  std::vector<std::string> sizes;
  for (int64_t tensor = 1; tensor <= std::max<int64_t>(asked.tensor, 16) && tensor <= 64; ++tensor) {
    if (works({tensor, 1})) sizes.push_back(std::to_string(tensor));
  }
  return given + "--tp can be " + listOfChoices(sizes);
}

void addGroup(llvm::ArrayRef<Json> group, EntryCheck check, Plan& plan) {
  for (const Json& entry : group) {
    const std::string& name = entry.find("name")->text;
    const bool seen = llvm::is_contained(plan.kernels, entry) ||
                      llvm::any_of(plan.gaps, [&](const Plan::Gap& gap) { return gap.what == name; });
    if (seen) continue;
    const Json* uncovered = entry.find("uncovered");
    if (std::string why = uncovered != nullptr ? uncovered->text : check(entry); why.empty()) {
      plan.kernels.push_back(entry);
    } else {
      plan.gaps.push_back({name, std::move(why)});
      if (&entry == group.begin()) return;
    }
  }
}

mlir::InFlightDiagnostic errorAt(const ModelConfig& model, TextPosition position) {
  return mlir::emitError(mlir::FileLineColLoc::get(model.file, position.line, position.column));
}

}  // namespace

mlir::FailureOr<ModelConfig> readModelConfig(mlir::StringAttr path) {
  llvm::SmallString<128> file(path.getValue());
  if (file != "-" &&
      llvm::sys::fs::access(file, llvm::sys::fs::AccessMode::Exist) == std::errc::no_such_file_or_directory) {
    return mlir::emitError(fileLocation(path))
           << "No such file or directory. A model is not downloaded by its name: give its config.json, or its folder";
  }
  if (llvm::sys::fs::is_directory(file)) llvm::sys::path::append(file, "config.json");
  const mlir::StringAttr name = mlir::StringAttr::get(path.getContext(), file);
  mlir::FailureOr<Json> config = readJsonFile(name);
  if (failed(config)) return mlir::failure();
  ModelConfig model{name, std::move(*config)};

  // Configs that share a folder are told apart by name: MODEL.json goes with MODEL.hf_quant_config.json.
  llvm::SmallString<128> named(file);
  llvm::sys::path::replace_extension(named, "hf_quant_config.json");
  llvm::sys::path::remove_filename(file);
  llvm::sys::path::append(file, "hf_quant_config.json");
  for (const llvm::StringRef candidate : {named.str(), file.str()}) {
    if (!llvm::sys::fs::exists(candidate)) continue;
    mlir::FailureOr<Json> quantConfig = readJsonFile(mlir::StringAttr::get(path.getContext(), candidate));
    if (failed(quantConfig)) return mlir::failure();
    model.quantConfig = std::move(*quantConfig);
    break;
  }
  return model;
}

mlir::FailureOr<Plan> planModel(const ModelConfig& model, Parallelism parallelism, EntryCheck check) {
  const Json* type = findField(model.config, "model_type");
  if (type == nullptr) return errorAt(model, {}) << "the field model_type is missing; is this a model's config.json?";
  const Json family = findFamily(type->text, model.file.getContext());
  if (family.is(Json::Kind::Null)) {
    return errorAt(model, type->position) << "model_type: the family " << type->excerpt()
                                          << " is unknown, and a config alone does not say how a model "
                                          << "routes and normalises. Write a spec for it. The known families are "
                                          << llvm::join(knownModelTypes(model.file.getContext()), ", ");
  }
  const SkippedModules skipped(quantizationOf(model));
  const Planner planner(family, model, skipped, parallelism);
  if (const std::optional<ConfigFault>& fault = planner.fault()) {
    const auto works = [&](Parallelism other) { return !Planner(family, model, skipped, other).fault(); };
    return errorAt(model, fault->position) << fault->message << wayOut(parallelism, works);
  }
  Plan plan{llvm::formatv("{0} with --tp {1} --ep {2}. The weights are {3}.", type->text, parallelism.tensor,
                          parallelism.expert, planner.format().description)};
  for (const std::vector<Json>& group : planner.groups()) addGroup(group, check, plan);
  if (!skipped.unreadPatterns().empty()) {
    plan.gaps.push_back({"unquantised modules", "the pattern " + Json(skipped.unreadPatterns().front()).excerpt() +
                                                    " was not understood, so some GEMMs above may not be needed"});
  }
  return plan;
}

}  // namespace warpsmith
