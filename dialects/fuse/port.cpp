#include "dialects/fuse/port.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"

namespace warpsmith::fuse {
namespace {

constexpr int64_t kHighestRank = 6;

bool isIdentifier(StringRef text) {
  return !text.empty() && !llvm::isDigit(text.front()) &&
         llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

std::optional<Storage> parseStorage(Attribute attribute) {
  auto text = dyn_cast<StringAttr>(attribute);
  return llvm::StringSwitch<std::optional<Storage>>(text ? text.getValue() : "")
      .Case("strided", Storage::Strided)
      .Case("packed_i32", Storage::PackedI32)
      .Case("swizzled_128x4", Storage::Swizzled128x4)
      .Default(std::nullopt);
}

bool isStringList(Attribute attribute) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  return list && llvm::all_of(list, llvm::IsaPred<StringAttr>);
}

/// 0 for a port that is not `trailing`.
int64_t trailingPlace(const Port& port) {
  const auto place = port.attrs.getAs<IntegerAttr>("trailing");
  return place ? place.getValue().trySExtValue().value_or(0) : 0;
}

/// What is wrong with a port, as the end of a sentence that starts with its name. Empty if nothing is.
using Fault = StringRef;

Fault typeFault(const Port& port) {
  if (!port.isTensor())
    return !port.isOutput && (port.type.isF32() || port.type.isSignlessInteger(32) || port.type.isSignlessInteger(64))
               ? ""
               : "must be a ranked tensor, or an input of type f32, i32 or i64";
  const Type element = getElementTypeOrSelf(port.type);
  if (!isKernelFloat(element) && !element.isSignlessInteger(8) && !element.isSignlessInteger(32) &&
      (!element.isSignlessInteger(4) || port.isOutput) && !element.isSignlessInteger(64))
    return "has an element type that cannot be passed";
  if (cast<RankedTensorType>(port.type).getEncoding()) return "cannot have a layout";
  const ArrayRef<int64_t> shape = shapeOf(port.type);
  if (shape.empty() || std::ssize(shape) > kHighestRank) return "must have 1 to 6 dimensions";
  if (elementBits(element) < 8 && (ShapedType::isDynamic(shape.back()) || shape.back() * elementBits(element) % 8 != 0))
    return "must have a static last dimension that fills whole bytes";
  return "";
}

Fault dimsFault(const Port& port, Attribute value) {
  if (!isStringList(value) ||
      std::ssize(cast<ArrayAttr>(value)) != llvm::count(shapeOf(port.type), ShapedType::kDynamic))
    return "needs one name in `dims` for each dynamic dimension";
  return llvm::all_of(cast<ArrayAttr>(value).getAsValueRange<StringAttr>(),
                      [](StringRef s) { return NamedSize::parse(s); })
             ? ""
             : R"(has a name in `dims` that is not like "T", "T+1" or "T*8")";
}

Fault storageFault(const Port& port, Attribute value) {
  const std::optional<Storage> storage = parseStorage(value);
  if (!storage) return R"(has a `storage` other than "strided", "packed_i32" and "swizzled_128x4")";
  const ArrayRef<int64_t> shape = shapeOf(port.type);
  const bool fits = shape.size() >= 2 && elementBits(port.type) == 8 && ShapedType::isStatic(shape.back());
  return storage == Storage::Strided || fits ? "" : "needs rows of a static number of bytes for its `storage`";
}

Fault aliasFault(const Port& port, Attribute value, ArrayRef<Port> ports) {
  if (!port.isOutput || !isStringList(value)) return "must be an output, and list names in `may_alias`";
  for (const Attribute name : cast<ArrayAttr>(value))
    if (llvm::none_of(ports, [&](const Port& p) { return p.name == name && !p.isOutput && p.type == port.type; }))
      return "may alias only inputs of its own type";
  return "";
}

Fault attributeFault(const Port& port, NamedAttribute attribute, ArrayRef<Port> ports) {
  const StringRef key = attribute.getName();
  const Attribute value = attribute.getValue();
  if (key == "dims") return dimsFault(port, value);
  if (key == "storage") return storageFault(port, value);
  if (key == "may_alias") return aliasFault(port, value, ports);
  if (key == "default")
    return !port.isOutput && isa<FloatAttr, IntegerAttr>(value) ? "" : "must be an input, with a number as `default`";
  if (key == "optional") return port.isOutput ? "" : "is an input, which a `default` makes optional";
  if (key == "unsigned") return isa<Float8E4M3FNType>(getElementTypeOrSelf(port.type)) ? "" : "is not f8E4M3FN";
  if (key == "signed") return getElementTypeOrSelf(port.type).isInteger(8) ? "" : "is not i8";
  if (key == "note") return isa<StringAttr>(value) ? "" : "needs text as its `note`";
  if (key == "replicated") return port.isOutput ? "is an output, which cannot be declared replicated" : "";
  if (key == "constant") return port.isOutput ? "is an output, which cannot be declared constant" : "";
  if (key == "trailing") return trailingPlace(port) > 0 ? "" : "needs a whole number from 1 as `trailing`";
  if (key == "any_strides" || key == "sample") return "";
  return "has an attribute other than dims, default, optional, may_alias, any_strides, storage, unsigned, replicated, "
         "signed, constant, trailing, note and sample";
}

}  // namespace

std::optional<NamedSize> NamedSize::parse(StringRef text) {
  if (auto [whole, divisor] = text.rsplit('/'); text.contains('/')) {
    whole = whole.trim();
    const bool isGrouped = whole.consume_front("(") && whole.consume_back(")");
    std::optional<NamedSize> size = whole.contains('/') ? std::nullopt : parse(whole);
    const bool isClear = size && (isGrouped || !text.contains('+'));
    return isClear && !divisor.trim().getAsInteger(10, size->per) && size->per > 0 && llvm::isUInt<31>(size->per)
               ? size
               : std::nullopt;
  }
  auto [product, plus] = text.split('+');
  auto [symbol, times] = product.split('*');
  NamedSize size{symbol.trim()};
  if (!isIdentifier(size.symbol)) return std::nullopt;
  if (text.contains('+') && (plus.trim().getAsInteger(10, size.plus) || !llvm::isUInt<31>(size.plus)))
    return std::nullopt;
  if (product.contains('*') && (times.trim().getAsInteger(10, size.times) || !llvm::isUInt<16>(size.times)))
    return std::nullopt;
  return size.times == 0 ? std::nullopt : std::optional(size);
}

std::string NamedSize::str() const {
  std::string whole = symbol.str() + (times == 1 ? "" : " * " + std::to_string(times)) +
                      (plus == 0 ? "" : " + " + std::to_string(plus));
  if (per == 1) return whole;
  return (plus == 0 ? whole : "(" + whole + ")") + " / " + std::to_string(per);
}

StringRef portTypeFault(Type type, bool isOutput) { return typeFault({.type = type, .isOutput = isOutput}); }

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
    ordered.insert(std::ranges::upper_bound(ordered, trailingPlace(port), {}, trailingPlace), port);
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

LogicalResult verifyPorts(KernelOp kernel) {
  const size_t count = kernel.getSignature().getNumInputs() + kernel.getSignature().getNumResults();
  if (kernel.getPortNames().size() != count || kernel.getPortAttrs().size() != count)
    return kernel.emitOpError() << "needs a name and attributes for each of its " << count << " ports";
  if (kernel.getSignature().getNumResults() == 0) return kernel.emitOpError() << "has no output";

  const SmallVector<Port> ports = portsOf(kernel);
  llvm::StringSet<> names;
  for (const Port& port : ports) {
    auto error = [&] { return kernel.emitOpError() << "port " << port.name << " "; };
    if (!isIdentifier(port.name)) return error() << "must be named in letters, digits and underscores";
    if (!names.insert(port.name).second) return error() << "is declared twice";
    if (const Fault fault = typeFault(port); !fault.empty()) return error() << fault << ": " << port.type;
    if (!port.has("dims") && llvm::count(shapeOf(port.type), ShapedType::kDynamic) > 1)
      return error() << "has several dynamic dimensions; name them, as in {dims = [\"T\", \"H\"]}";
    for (const NamedAttribute attribute : port.attrs)
      if (const Fault fault = attributeFault(port, attribute, ports); !fault.empty())
        return error() << fault << ": " << attribute.getName().getValue() << " = " << attribute.getValue();
  }
  return success();
}

}  // namespace warpsmith::fuse
