#include "kernels_spec/spec.h"

#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/spec_outline.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace warpsmith {
namespace {

constexpr size_t kMaxFaultyEntriesShown = 10;

/// Returns whether every key of the object has its default.
bool listDefaults(const Json& object, llvm::ArrayRef<Key> keys, const std::string& prefix, Json& paths) {
  bool all = true;
  for (const Key& key : keys) {
    const Json* value = object.find(key.name);
    if (value == nullptr) continue;
    const Json* usual = key.defaultKey.empty() ? &key.defaultValue : object.find(key.defaultKey);
    // An object's default is written as {}, which stands for the defaults of its keys.
    const bool isDefault = key.kind == Key::Kind::Object
                               ? listDefaults(*value, key.fields, prefix + key.name + ".", paths) &&
                                     key.defaultValue.is(Json::Kind::Object)
                               : usual != nullptr && *value == *usual;
    if (isDefault) paths.items.emplace_back(prefix + key.name);
    all &= isDefault;
  }
  return all;
}

/// Names the keys that have their default, so that a host with no compiler can match a spec that leaves them out.
std::string storedSpec(Json entry, const Recipe& recipe) {
  std::erase_if(entry.members, [](const JsonMember& member) { return member.key == "arch"; });
  Json paths = Json::list();
  listDefaults(entry, recipe.allKeys(), "", paths);
  entry.set("$defaults", paths);
  return entry.compact();
}

class SpecBuilder {
 public:
  explicit SpecBuilder(mlir::ModuleOp module) : module_(module) {}

  mlir::LogicalResult add(const Json& object, const JsonPath& path) {
    const Recipe* recipe = recipeOf(object, path);
    if (recipe == nullptr) return mlir::failure();
    const mlir::FailureOr<Entry> entry = Entry::parse(object, recipe->allKeys(), path);
    if (failed(entry) || failed(claimName(*entry, path))) return mlir::failure();
    auto builder = mlir::ImplicitLocOpBuilder::atBlockEnd(entry->location(), module_.getBody());
    if (failed(recipe->build(*entry, builder))) return mlir::failure();

    mlir::Operation& kernel = module_.getBody()->back();
    kernel.setAttr(kSpecAttribute, builder.getStringAttr(storedSpec(entry->json(), *recipe)));
    if (entry->boolean("batch_invariant")) kernel.setAttr("batch_invariant", builder.getUnitAttr());
    if (const Json* archs = entry->json().find("arch"))
      kernel.setAttr(kArchAttribute,
                     builder.getArrayAttr(llvm::map_to_vector(archs->items, [&](const Json& arch) -> mlir::Attribute {
                       return builder.getStringAttr(canonicalArchName(arch.text));
                     })));
    if (const Json& pins = *entry->json().find("schedule"); !pins.members.empty()) {
      kernel.setAttr("schedule", toAttribute(pins, Key::object("", recipe->scheduleKeys, ""), builder));
    }
    return mlir::success();
  }

 private:
  mlir::LogicalResult claimName(const Entry& entry, const JsonPath& path) {
    const llvm::StringRef name = entry.text("name");
    if (const std::string fault = kernelNameFault(name); !fault.empty()) return entry.error("name") << fault;
    const auto [owner, isNew] = owners_.try_emplace(name, path.text);
    if (isNew) return mlir::success();
    return entry.error("name") << Json(name).excerpt() << " is already the name of " << owner->second;
  }

  mlir::ModuleOp module_;
  llvm::StringMap<std::string> owners_;
};

}  // namespace

mlir::Attribute toAttribute(const Json& value, const Key& key, mlir::Builder& builder) {
  switch (key.kind) {
    case Key::Kind::Boolean: return builder.getBoolAttr(value.number != 0);
    case Key::Kind::Integer: return builder.getI64IntegerAttr(static_cast<int64_t>(value.number));
    case Key::Kind::Number: return builder.getF64FloatAttr(value.number);
    case Key::Kind::List:
      return builder.getArrayAttr(llvm::map_to_vector(
          value.items, [&](const Json& item) { return toAttribute(item, key.fields.front(), builder); }));
    case Key::Kind::Object: {
      mlir::NamedAttrList attributes;
      for (const Key& field : key.fields) {
        if (const Json* given = value.find(field.name)) attributes.set(field.name, toAttribute(*given, field, builder));
      }
      return attributes.getDictionary(builder.getContext());
    }
    default: return builder.getStringAttr(value.text);
  }
}

std::string kernelNameFault(llvm::StringRef name) {
  if (name.empty()) return "a kernel's name cannot be empty";
  if (name.contains('\0') || !llvm::json::isUTF8(name)) return "a kernel's name must be UTF-8 with no NUL character";
  if (name.size() <= kMaxNameBytes) return "";
  return llvm::formatv("a name of {0} bytes is longer than the limit of {1}", name.size(), kMaxNameBytes);
}

mlir::OwningOpRef<mlir::ModuleOp> buildKernels(const Json& spec, mlir::StringAttr file) {
  const JsonPath root{file, ""};
  if (failed(checkOutline(spec, root))) return nullptr;
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(root.locate(spec.position));
  SpecBuilder builder(*module);
  size_t faults = 0;
  for (const auto [index, entry] : llvm::enumerate(spec.find("kernels")->items)) {
    if (failed(builder.add(entry, root.member("kernels").item(index))) && ++faults == kMaxFaultyEntriesShown) break;
  }
  if (faults != 0) return nullptr;
  return module;
}

}  // namespace warpsmith
