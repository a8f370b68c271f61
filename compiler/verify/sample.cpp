#include "compiler/verify/sample.h"

namespace warpsmith {
namespace {

std::optional<double> numberOf(Attribute attribute, const reference::Sizes& sizes) {
  if (const auto real = dyn_cast_if_present<FloatAttr>(attribute)) return real.getValueAsDouble();
  if (const auto integer = dyn_cast_if_present<IntegerAttr>(attribute)) return integer.getValue().signedRoundToDouble();
  const auto text = dyn_cast_if_present<StringAttr>(attribute);
  if (!text) return std::nullopt;
  // Unlike a size, a bound may also subtract.
  const StringRef product = text.getValue().take_until([](char c) { return c == '+' || c == '-'; });
  const std::optional<fuse::NamedSize> size = fuse::NamedSize::parse(product);
  StringRef rest = text.getValue().drop_front(product.size());
  rest.consume_front("+");
  int32_t offset = 0;
  if (!size || !sizes.contains(size->symbol) || (!rest.empty() && rest.trim().getAsInteger(10, offset)))
    return std::nullopt;
  return static_cast<double>((sizes.at(size->symbol) * size->times) + offset);
}

/// Returns whether the entry is understood.
bool apply(NamedAttribute entry, DictionaryAttr sample, const reference::Sizes& sizes,
           reference::Distribution& distribution) {
  const StringRef key = entry.getName();
  if (key == "sorted" || key == "distinct") {
    const auto flag = dyn_cast<BoolAttr>(entry.getValue());
    (key == "sorted" ? distribution.sorted : distribution.distinct) = !flag || flag.getValue();
    return true;
  }
  if (key == "low" || key == "high") {
    const std::optional<double> low = numberOf(sample.get("low"), sizes);
    const std::optional<double> high = numberOf(sample.get("high"), sizes);
    if (low && high && *low <= *high) distribution.range = {*low, *high};
    return distribution.range.has_value();
  }
  if (const auto run = dyn_cast<IntegerAttr>(entry.getValue()); run && key == "run") {
    distribution.run = static_cast<int64_t>(run.getValue().getLimitedValue(INT32_MAX));
    return distribution.run >= 1;
  }
  const auto list = dyn_cast<ArrayAttr>(entry.getValue());
  return key == "rare" && list && llvm::all_of(list, [&](Attribute item) {
           const std::optional<double> value = numberOf(item, sizes);
           if (value) distribution.rare.push_back(*value);
           return value.has_value();
         });
}

reference::Distribution unstated(const fuse::Port& port) {
  const bool isFloat = reference::formatOf(port.type).isFloat();
  const double usual = port.defaultValue().value_or(1);
  if (!port.isTensor() && !isFloat && port.has("default")) return {.range = std::pair(usual, usual)};
  if (port.has("signed")) return {.range = std::pair(INT8_MIN, INT8_MAX)};
  const bool isFactor = !port.isTensor() || port.has("unsigned") || (port.has("default") && usual != 0);
  if (isFloat && isFactor && std::isfinite(usual)) return {.range = std::pair(usual / 2, usual * 2)};
  return {};
}

}  // namespace

FailureOr<reference::Distribution> distributionOf(const fuse::Port& port, const reference::Sizes& sizes) {
  if (!port.has("sample")) return unstated(port);
  const auto sample = port.attrs.getAs<DictionaryAttr>("sample");
  reference::Distribution distribution;
  if (sample && llvm::all_of(sample, [&](NamedAttribute entry) { return apply(entry, sample, sizes, distribution); })) {
    return distribution;
  }
  return emitError(port.value.getLoc())
         << "the sample of " << port.name << " is " << port.attrs.get("sample")
         << R"(, but should be like {low = 0, high = "T-1", sorted, run = 4, rare = [-1]})";
}

bool isPowerOfTwoScale(const fuse::Port& port) {
  return !port.isOutput && isa<Float8E8M0FNUType>(getElementTypeOrSelf(port.type)) &&
         llvm::any_of(port.value.getUsers(), llvm::IsaPred<fuse::ScaledMatmulOp>);
}

void plantExtremeScales(const fuse::Port& port, reference::Tensor& scales) {
  // Large for weights and small for tokens, so that no product of two overflows.
  const double extreme = fuse::dynamicDims(port.value).empty() ? 0x1p117 : 0x1p-125;
  const size_t matrix = llvm::product_of(ArrayRef(scales.shape).take_back(2));
  for (size_t first = 0; first < scales.elements.size(); first += matrix)
    scales.elements[first + matrix - 1] = reference::Number::exactly(extreme);
}

std::vector<double> specialValues(const reference::Format& format) {
  if (!format.isFloat()) return {};
  const double tiny = format.decode(1);
  const double huge = format.largest();
  return {0.0, -0.0, tiny, -tiny, huge, -huge, reference::kInfinity, -reference::kInfinity, std::nan("")};
}

}  // namespace warpsmith
