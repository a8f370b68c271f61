#include "dialects/fuse/port_verifier.h"

#include "llvm/ADT/StringSet.h"

namespace warpsmith::fuse {
namespace {

constexpr int64_t kHighestRank = 6;

bool isStringList(Attribute attribute) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  return list && llvm::all_of(list, llvm::IsaPred<StringAttr>);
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
  if (key == "trailing") return port.trailingPlace() > 0 ? "" : "needs a whole number from 1 as `trailing`";
  if (key == "any_strides" || key == "sample") return "";
  return "has an attribute other than dims, default, optional, may_alias, any_strides, storage, unsigned, replicated, "
         "signed, constant, trailing, note and sample";
}

}  // namespace

StringRef portTypeFault(Type type, bool isOutput) { return typeFault({.type = type, .isOutput = isOutput}); }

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
