#include "kernels_spec/models/linears.h"

#include "kernels_spec/limits.h"

namespace warpsmith {
namespace {

WeightFormat formatOf(const Quantization& quantization, const Matrix& matrix, const MatrixPart& part, int64_t layer) {
  if (matrix.isNeverQuantised) return WeightFormat::unquantised();
  if (quantization.tellsExpertsApart() && matrix.experts > kMaxListedExperts)
    return WeightFormat::unserved("a list of modules may name single experts, and there are more than the limit of " +
                                  std::to_string(kMaxListedExperts));
  WeightFormat first = quantization.formatOf(matrix.namesOf(part, layer, 0));
  for (int64_t expert = 1; expert < matrix.experts && quantization.tellsExpertsApart(); ++expert)
    if (quantization.formatOf(matrix.namesOf(part, layer, expert)) != first)
      return WeightFormat::unserved("the experts of one layer have different formats");
  return first;
}

}  // namespace

Matrix LinearCollector::matrixOf(const Json& pattern) {
  Json fields = Json::object({{"prefixes", "=layer_prefixes"}});
  for (const JsonMember& member : pattern.members)
    if (member.key != "kernels" && member.key != "tensors") fields.set(member.key, member.value);
  formulas_->bindRanks(1, 1);
  const Json whole = formulas_->expand(fields);
  formulas_->bindRanks(parallelism_.tensor, parallelism_.expert);
  const Json share = formulas_->expand(fields);
  return formulas_->fault() ? Matrix() : Matrix::of(share, whole);
}

std::vector<Linear> LinearCollector::inLayer(const Json& pattern, const Quantization& quantization, int64_t layer) {
  Linear linear{&pattern, formulas_->expand(*pattern.find("name")).text};
  if (const Json* matrices = pattern.find("matrices"))
    for (const JsonMember& each : matrices->members) linear.matrices.emplace_back(each.key, matrixOf(each.value));
  else
    linear.matrices.emplace_back("b", matrixOf(pattern));
  if (formulas_->fault()) return {};

  std::vector<WeightFormat> formats;
  for (const auto& [argument, matrix] : linear.matrices)
    for (const MatrixPart& part : matrix.parts) {
      const auto [known, isNew] = formats_.try_emplace({part.modules, layer});
      if (isNew) known->second = formatOf(quantization, matrix, part, layer);
      formats.push_back(known->second);
    }
  linear.format = formats.front();
  if (llvm::all_equal(formats)) return {linear};
  const Matrix stack = linear.matrices.front().second;
  if (stack.experts != 0) {
    linear.format = WeightFormat::unserved("an expert's projections have different formats");
    return {linear};
  }
  std::vector<Linear> parts;
  for (const auto [part, format] : llvm::enumerate(formats))
    parts.push_back(
        {&pattern, linear.name + "_part" + std::to_string(part), {{"b", stack.withPartAlone(part)}}, format});
  return parts;
}

std::vector<Linear> LinearCollector::collect(const Json& pattern, const Quantization& quantization) {
  std::vector<Linear> all;
  const bool isOutside = pattern.find("prefixes") != nullptr;
  for (int64_t layer = 0; layer < (isOutside ? 1 : layers_) && !formulas_->fault(); ++layer) {
    formulas_->bindLayer(layer);
    if (!formulas_->applies(pattern)) continue;
    for (Linear& linear : inLayer(pattern, quantization, layer)) {
      auto known = llvm::find_if(all, [&](const Linear& other) {
        return std::tie(other.name, other.matrices, other.format) ==
               std::tie(linear.name, linear.matrices, linear.format);
      });
      if (known == all.end()) known = all.insert(known, std::move(linear));
      if (!isOutside) known->layers.push_back(layer);
    }
  }
  std::ranges::sort(all, std::less(), [](const Linear& each) {
    return std::tuple(!each.format.isQuantised(), -std::ssize(each.layers), each.layers, each.name);
  });
  return all;
}

}  // namespace warpsmith
