#include "kernels_spec/models/plan.h"

#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/models/family.h"
#include "kernels_spec/models/kernel_list.h"
#include "kernels_spec/models/model_fields.h"
#include "kernels_spec/models/weight_check.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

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

/// A family, evaluated for one config and one parallelism.
struct Evaluation {
  Evaluation(const Json& family, const Json& config, const Quantization& quantization, Parallelism parallelism)
      : formulas(family, configLevels(config)) {
    formulas.bindRanks(parallelism.tensor, parallelism.expert);
    const Json count = formulas.get("layers");
    if (count.number > kMaxLayers)
      formulas.fail(llvm::formatv("{0} layers are more than the limit of {1}", count.compact(), kMaxLayers),
                    count.position);
    if (formulas.fault()) return;
    const auto layers = static_cast<int64_t>(count.number);
    LinearCollector collector(formulas, parallelism, layers);
    for (const Json& pattern : family.find("linears")->items)
      llvm::append_range(linears, collector.collect(pattern, quantization));
    for (const Json& pattern : family.find("kernels")->items)
      for (int64_t layer = 0; layer < layers && !formulas.fault(); ++layer) {
        formulas.bindLayer(layer);
        if (!formulas.applies(pattern)) continue;
        for (const Json& entry : formulas.expand(Json::list({pattern})).items)
          if (!llvm::is_contained(entries, entry)) entries.push_back(entry);
      }
  }

  Formulas formulas;
  std::vector<Linear> linears;
  /// The kernels that take no weights, and the family's gaps.
  std::vector<Json> entries;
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

void checkAgainstWeights(const Checkpoint& checkpoint, llvm::ArrayRef<Linear> linears, Findings& findings) {
  // A layer and its steps have the same matrices.
  std::vector<std::tuple<const Matrix*, const WeightFormat*, llvm::ArrayRef<int64_t>>> checked;
  for (const Linear& linear : linears) {
    bool isFound = true;
    for (const auto& [argument, matrix] : linear.matrices) {
      const auto covers = [&](const auto& other) {
        const auto [otherMatrix, format, layers] = other;
        return *otherMatrix == matrix && *format == linear.format && std::ranges::includes(layers, linear.layers);
      };
      if (!linear.format.isServed() || llvm::any_of(checked, covers)) continue;
      checked.emplace_back(&matrix, &linear.format, linear.layers);
      for (const int64_t layer : linear.layers.empty() ? std::vector<int64_t>{0} : linear.layers)
        isFound &= checkWeights(checkpoint, matrix, linear.format, layer, findings);
    }
    if (!isFound)
      findings.gaps.push_back(
          {"checking " + linear.name, "some of its tensors are in none of the folder's safetensors files"});
  }
}

std::unique_ptr<Quantization> quantizationOf(const Checkpoint& checkpoint, const Json& family, Findings& findings) {
  Formulas formulas(family, configLevels(checkpoint.config));
  const Json* inConfig = findField(checkpoint.config, "quantization_config");
  if (inConfig == nullptr) inConfig = findField(checkpoint.config, "compression_config");
  return readQuantization({inConfig, checkpoint.file, "quantization_config", findings},
                          {&checkpoint.quantConfig, checkpoint.quantFile, "", findings},
                          {formulas.get("fp8_scale_type").text, formulas.get("has_mxfp4_experts").number != 0});
}

}  // namespace

mlir::FailureOr<Plan> planModel(const Checkpoint& checkpoint, Parallelism parallelism,
                                llvm::ArrayRef<Architecture> architectures, EntryCheck check) {
  Findings findings;
  const auto fail = [&](TextPosition position, const llvm::Twine& message) {
    findings.fail(checkpoint.file, position, message);
    return mlir::failure();
  };
  const Json* type = findField(checkpoint.config, "model_type");
  if (type == nullptr) return fail({}, "the field model_type is missing; is this a model's config.json?");
  const Json family = findFamily(type->text, checkpoint.file.getContext());
  if (family.is(Json::Kind::Null))
    return fail(type->position, "model_type: the family " + type->excerpt() +
                                    " is unknown, and a config alone does not say how a model routes and normalises. "
                                    "Write a spec for it. The known families are " +
                                    llvm::join(knownModelTypes(checkpoint.file.getContext()), ", "));
  const std::unique_ptr<Quantization> quantization = quantizationOf(checkpoint, family, findings);
  checkModelFields({configLevels(checkpoint.config).front(), checkpoint.file, "", findings}, family);
  if (findings.failed) return mlir::failure();

  Evaluation model(family, checkpoint.config, *quantization, parallelism);
  if (const std::optional<ConfigFault>& fault = model.formulas.fault()) {
    Section none(nullptr, checkpoint.file, "", findings);
    const std::unique_ptr<Quantization> plain = readUniform(none, "", {});
    const auto works = [&](Parallelism other) {
      return !Evaluation(family, checkpoint.config, *plain, other).formulas.fault();
    };
    return fail(fault->position, fault->message + wayOut(parallelism, works));
  }
  if (!checkpoint.tensors.empty()) checkAgainstWeights(checkpoint, model.linears, findings);
  if (findings.failed) return mlir::failure();

  Plan plan{.title = llvm::formatv("{0} with --tp {1} --ep {2}.", type->text, parallelism.tensor, parallelism.expert),
            .weights = Json::object()};
  KernelList kernels(model.formulas, architectures, check, plan);
  for (const Linear& linear : model.linears) kernels.add(linear);
  for (const Json& entry : model.entries) kernels.add(entry);
  if (const std::optional<ConfigFault>& fault = model.formulas.fault()) return fail(fault->position, fault->message);
  llvm::append_range(plan.gaps, findings.gaps);
  plan.weights = Json::object({{"tp", parallelism.tensor}, {"ep", parallelism.expert}, {"kernels", plan.weights}});
  return plan;
}

}  // namespace warpsmith
