#include "kernels_spec/models/kernel_list.h"

#include "kernels_spec/keys/spelling.h"
#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

const std::string& nameOf(const Json& entry) { return entry.find("name")->text; }

Json without(Json entry, std::initializer_list<llvm::StringRef> keys) {
  std::erase_if(entry.members, [&](const JsonMember& member) { return llvm::is_contained(keys, member.key); });
  return entry;
}

/// A layer's two matrices have one format, and under quantised activations gate and up may each start a block.
BlockShape blocksOf(const Linear& linear, bool quantizes) {
  BlockShape block = linear.format.block;
  for (const auto& [argument, matrix] : linear.matrices)
    block =
        quantizes && linear.matrices.size() > 1 ? matrix.blocksWithinShares(block) : matrix.blocksWithinParts(block);
  return block;
}

/// Such as "0-2, 5".
std::string spellLayers(llvm::ArrayRef<int64_t> layers) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    runs.push_back(std::to_string(layers[first]) + (last > first ? "-" + std::to_string(layers[last]) : ""));
  }
  return llvm::join(runs, ", ");
}

std::string describe(const WeightFormat& format, const Json& a, BlockShape block) {
  std::string text = format.description;
  if (block != format.block) text += ", whose scales are repeated for smaller blocks";
  if (format.isQuantised()) text += ", under " + a.find("type")->text + " activations";
  if (const Json* own = a.find("block"); own != nullptr && own->items.front().number > 1)
    text += " with a static scale";
  if (format.scale == "ue4m3")
    text += format.hasReciprocalGlobalScales ? ". Give the kernels the reciprocals of its global scales"
                                             : ". Its global scales multiply, as the kernels' do";
  return text;
}

}  // namespace

KernelList::KernelList(Formulas& formulas, llvm::ArrayRef<Architecture> architectures, EntryCheck check, Plan& plan)
    : formulas_(&formulas),
      architectures_(architectures),
      check_(check),
      plan_(&plan),
      modelType_(canonicalTypeName(formulas.get("model_dtype").text)) {
  for (const Architecture& each : architectures) allArchs_.push_back(each.name);
}

const std::string& KernelList::obstacleTo(Json entry, const std::string& arch) {
  entry.set("name", "k");
  const auto [known, isNew] = obstacles_.try_emplace(arch + entry.compact());
  if (isNew) known->second = check_(entry, arch);
  return known->second;
}

void KernelList::addGap(const std::string& what, const std::string& why, llvm::StringRef arch) {
  const Gap gap{arch.empty() || allArchs_.size() == 1 ? what : what + " on " + arch.str(), why};
  if (llvm::none_of(plan_->gaps, [&](const Gap& other) { return other.what == gap.what && other.why == why; }))
    plan_->gaps.push_back(gap);
}

std::string KernelList::freeName(const std::string& wanted, llvm::StringRef suffix) const {
  const auto isTaken = [&](const std::string& name) {
    return llvm::any_of(plan_->kernels, [&](const Json& kernel) { return nameOf(kernel) == name; });
  };
  const std::string suffixed = wanted + "_" + suffix.str();
  std::string name = isTaken(wanted) ? suffixed : wanted;
  for (int number = 2; isTaken(name); ++number) name = suffixed + "_" + std::to_string(number);
  return name;
}

void KernelList::addFor(Json entry, const Archs& archs, llvm::StringRef suffix) {
  const std::string wanted = nameOf(entry);
  if (const Json* why = entry.find("uncovered")) return addGap(wanted, why->text);
  Archs served;
  for (const std::string& arch : archs)
    if (const std::string& why = obstacleTo(entry, arch); why.empty())
      served.push_back(arch);
    else
      addGap(wanted, why, arch);
  if (served.empty()) return;

  // Several projections may ask for the same norm, each for its own architectures.
  auto same = llvm::find_if(plan_->kernels, [&](const Json& kernel) {
    const llvm::StringRef name = nameOf(kernel);
    return (name == wanted || (name.starts_with(wanted + "_" + suffix.str()) && entry.find("b") == nullptr)) &&
           without(kernel, {"name", "arch"}) == without(entry, {"name"});
  });
  if (same == plan_->kernels.end()) {
    entry.set("name", freeName(wanted, suffix));
    entry.set("arch", Json::list());
    same = plan_->kernels.insert(same, std::move(entry));
  }
  if (same->find("arch") == nullptr) return;
  Json all = *same->find("arch");
  for (const std::string& arch : served)
    if (!llvm::is_contained(all.items, Json(arch))) all.items.emplace_back(arch);
  *same = without(*same, {"arch"});
  if (all.items.size() < allArchs_.size()) same->set("arch", all);
}

void KernelList::add(const Json& entry) { addFor(entry, allArchs_, "other"); }

std::vector<Json> KernelList::expand(const Linear& linear, const Json& activations, const std::string& name) {
  const WeightFormat& format = linear.format;
  const bool quantizes = !activations.is(Json::Kind::Null);
  const BlockShape block = blocksOf(linear, quantizes);
  Json a = quantizes ? activations : Json::object({{"type", modelType_}});
  // A finer block of weights needs the activations' to be as fine.
  if (quantizes && block.k != format.block.k && a.find("block")->items.front() == Json(1))
    a.set("block", Json::list({1, block.k}));
  Json b = format.isQuantised() ? operandOf(format.type, block, format.scale.empty() ? modelType_ : format.scale) : a;
  if (format.hasZeroPoints) b.set("zero_point", true);

  const Matrix& last = linear.matrices.back().second;
  formulas_->bindLayer(linear.layers.empty() ? 0 : linear.layers.front());
  for (const JsonMember& each :
       std::initializer_list<JsonMember>{{"model_dtype", modelType_},
                                         {"name", name},
                                         {"n", last.rows()},
                                         {"k", last.k.share},
                                         {"a", a},
                                         {"b", b},
                                         {"has_bias", last.hasBias},
                                         {"quantizes", quantizes},
                                         {"has_static_scale", quantizes && a.find("block")->items.front().number > 1}})
    formulas_->bind(each.key, each.value);
  return formulas_->expand(*linear.pattern->find("kernels")).items;
}

void KernelList::addRecipe(const Linear& linear, const Json& activations, const Archs& archs, llvm::StringRef suffix) {
  const std::string name = freeName(linear.name, suffix);
  const std::vector<Json> entries = expand(linear, activations, name);
  for (const Json& entry : entries) addFor(entry, archs, linear.format.name);

  Json matrices = Json::object();
  for (const auto& [argument, matrix] : linear.matrices) matrices.set(argument, matrix.describe(linear.format));
  Json weights =
      Json::object({{"layers", Json::list({linear.layers.begin(), linear.layers.end()})}, {"matrices", matrices}});
  Json tensors = Json::object();
  if (const Json* pattern = linear.pattern->find("tensors"))
    for (const JsonMember& each : formulas_->expand(*pattern).members) {
      const std::vector<std::string> spellings = spellingsOf(each.value.text);
      tensors.set(each.key, Json::list({spellings.begin(), spellings.end()}));
    }
  if (!tensors.members.empty()) weights.set("tensors", tensors);
  plan_->weights.set(name, weights);
  plan_->formats.push_back(
      {name == linear.name || linear.layers.empty() ? name : name + " (layers " + spellLayers(linear.layers) + ")",
       describe(linear.format, *entries.front().find("a"), blocksOf(linear, !activations.is(Json::Kind::Null)))});
}

void KernelList::add(const Linear& linear) {
  const WeightFormat& format = linear.format;
  const bool isFirst = freeName(linear.name, "") == linear.name;
  const std::string what = isFirst ? linear.name : linear.name + " (layers " + spellLayers(linear.layers) + ")";
  if (!format.isServed()) return addGap(what, format.description);
  const std::vector<Json> unquantised = expand(linear, {}, linear.name);
  const std::vector<Json> quantised = expand(linear, format.activations, linear.name);
  if (formulas_->fault()) return;

  Archs own, sixteenBit;
  for (const auto& [arch, multipliesFp4] : architectures_) {
    const bool mayQuantize = !format.activations.is(Json::Kind::Null) && (format.type != "e2m1" || multipliesFp4);
    if (mayQuantize && obstacleTo(quantised.front(), arch).empty())
      own.push_back(arch);
    else if (const std::string& why = obstacleTo(unquantised.front(), arch); why.empty())
      sixteenBit.push_back(arch);
    else
      addGap(what, why, arch);
  }
  const std::string suffix = format.isQuantised() ? format.name : modelType_;
  if (!own.empty()) addRecipe(linear, format.activations, own, suffix);
  if (!sixteenBit.empty()) addRecipe(linear, {}, sixteenBit, own.empty() ? suffix : isFirst ? "a16" : suffix + "_a16");
}

}  // namespace warpsmith
