#include "dialects/fuse/port.h"

#include "llvm/ADT/StringSwitch.h"

namespace warpsmith::fuse {

std::optional<Storage> parseStorage(Attribute attribute) {
  auto text = dyn_cast<StringAttr>(attribute);
  return llvm::StringSwitch<std::optional<Storage>>(text ? text.getValue() : "")
      .Case("strided", Storage::Strided)
      .Case("packed_i32", Storage::PackedI32)
      .Case("swizzled_128x4", Storage::Swizzled128x4)
      .Default(std::nullopt);
}

bool Port::has(StringRef attribute) const {
  const auto flag = attrs.getAs<BoolAttr>(attribute);
  return flag && attribute != "default" ? flag.getValue() : attrs.contains(attribute);
}

bool Port::givesSizes() const {
  if (isOptional() || storage() == Storage::Swizzled128x4) return false;
  if (!isOutput) return true;
  Value written = value;
  if (auto stage = value.getDefiningOp<StageOp>()) written = stage.getValues()[cast<OpResult>(value).getResultNumber()];
  return written.getDefiningOp<ScatterOp>() && llvm::all_of(llvm::seq(rankOf(value)), [&](int64_t dim) {
           return ShapedType::isStatic(shapeOf(type)[dim]) || sizeName(dim) == NamedSize{sizeName(dim).symbol};
         });
}

std::optional<double> Port::defaultValue() const {
  if (auto truth = attrs.getAs<BoolAttr>("default")) return truth.getValue() ? 1 : 0;
  if (auto real = attrs.getAs<FloatAttr>("default")) return real.getValueAsDouble();
  if (auto integer = attrs.getAs<IntegerAttr>("default")) return integer.getValue().signedRoundToDouble();
  return std::nullopt;
}

Storage Port::storage() const {
  return has("storage") ? parseStorage(attrs.get("storage")).value_or(Storage::Strided) : Storage::Strided;
}

int64_t Port::trailingPlace() const {
  const auto place = attrs.getAs<IntegerAttr>("trailing");
  return place ? place.getValue().trySExtValue().value_or(0) : 0;
}

SmallVector<StringRef> Port::mayAlias() const {
  auto names = attrs.getAs<ArrayAttr>("may_alias");
  return names ? llvm::to_vector_of<StringRef>(names.getAsValueRange<StringAttr>()) : SmallVector<StringRef>();
}

NamedSize Port::sizeName(int64_t dim) const {
  auto names = attrs.getAs<ArrayAttr>("dims");
  if (!names) return {"T"};
  const Attribute text = names[llvm::count(shapeOf(type).take_front(dim), ShapedType::kDynamic)];
  return NamedSize::parse(cast<StringAttr>(text)).value_or(NamedSize());
}

std::optional<int64_t> Port::jointScaleRows() const {
  auto product = value.hasOneUse() ? dyn_cast<ScaledMatmulOp>(*value.user_begin()) : nullptr;
  // Swizzling pads both forms to one size.
  if (!product || product.getBScale() != value || storage() == Storage::Swizzled128x4) return std::nullopt;
  const int64_t rows = llvm::divideCeilSigned(shapeOf(product.getProduct()).back(), product.getBBlock()[0]);
  return rows < shapeOf(type).drop_back().back() ? std::optional(rows) : std::nullopt;
}

SmallVector<Port> inCallOrder(ArrayRef<Port> ports) {
  SmallVector<Port> ordered;
  for (const Port& port : ports)
    ordered.insert(std::ranges::upper_bound(ordered, port.trailingPlace(), {}, &Port::trailingPlace), port);
  return ordered;
}

const Port* findPort(ArrayRef<Port> ports, StringRef name) {
  const Port* found = llvm::find_if(ports, [&](const Port& port) { return port.name == name; });
  return found == ports.end() ? nullptr : found;
}

SmallVector<Port> portsOf(KernelOp kernel) {
  const FunctionType signature = kernel.getSignature();
  Block* body = kernel.getBodyRegion().empty() ? nullptr : kernel.getBody();
  auto terminator = body && !body->empty() ? dyn_cast<ReturnOp>(body->back()) : nullptr;
  SmallVector<Port> ports;
  auto add = [&](TypeRange types, ValueRange values, bool isOutput) {
    for (auto [i, type] : llvm::enumerate(types))
      ports.push_back({cast<StringAttr>(kernel.getPortNames()[ports.size()]), type,
                       cast<DictionaryAttr>(kernel.getPortAttrs()[ports.size()]), isOutput,
                       i < values.size() ? values[i] : Value()});
  };
  add(signature.getInputs(), body ? ValueRange(body->getArguments()) : ValueRange(), false);
  add(signature.getResults(), terminator ? ValueRange(terminator.getOutputs()) : ValueRange(), true);
  return ports;
}

void setPorts(KernelOp kernel, ArrayRef<Port> ports) {
  SmallVector<Type> types[2];
  SmallVector<Attribute> names;
  SmallVector<Attribute> attrs;
  for (const bool outputs : {false, true})
    for (const Port& port : ports) {
      if (port.isOutput != outputs) continue;
      types[outputs ? 1 : 0].push_back(port.type);
      names.push_back(port.name);
      attrs.push_back(port.attrs);
    }
  mlir::Builder builder(kernel);
  kernel.setSignature(builder.getFunctionType(types[0], types[1]));
  kernel.setPortNamesAttr(builder.getArrayAttr(names));
  kernel.setPortAttrsAttr(builder.getArrayAttr(attrs));
}

}  // namespace warpsmith::fuse
