#include "kernels_spec/models/family.h"

#include <array>

namespace warpsmith {
namespace {

struct EmbeddedFile {
  llvm::StringRef name;
  llvm::StringRef text;
};

const auto& familyFiles() {
  static const auto kFiles = std::to_array<EmbeddedFile>({
#include "kernels_spec/families.inc"
  });
  return kFiles;
}

Json parseFile(const EmbeddedFile& file, mlir::MLIRContext* context) {
  mlir::FailureOr<Json> parsed =
      parseJson(file.text, mlir::StringAttr::get(context, "families/" + file.name + ".json"));
  return succeeded(parsed) ? std::move(*parsed) : Json();
}

llvm::ArrayRef<Json> listAt(const Json& object, llvm::StringRef key) {
  const Json* list = object.find(key);
  return list != nullptr ? llvm::ArrayRef(list->items) : llvm::ArrayRef<Json>();
}

/// Four lists add up. Any other definition replaces an earlier one.
void merge(const Json& file, Json& family, mlir::MLIRContext* context) {
  for (const Json& name : listAt(file, "include")) {
    const auto* part = llvm::find_if(familyFiles(), [&](const EmbeddedFile& other) { return other.name == name.text; });
    if (part == familyFiles().end())
      llvm::reportFatalUsageError("a family includes the unknown " + llvm::Twine(name.text));
    merge(parseFile(*part, context), family, context);
  }
  for (const JsonMember& member : file.members) {
    Json value = member.value;
    if (llvm::is_contained({"kernels", "linears", "expects", "irrelevant_fields"}, member.key)) {
      const llvm::ArrayRef<Json> earlier = listAt(family, member.key);
      value.items.insert(value.items.begin(), earlier.begin(), earlier.end());
    }
    family.set(member.key, std::move(value));
  }
}

}  // namespace

Json findFamily(llvm::StringRef modelType, mlir::MLIRContext* context) {
  for (const EmbeddedFile& file : familyFiles()) {
    const Json definitions = parseFile(file, context);
    if (!llvm::is_contained(listAt(definitions, "model_types"), Json(modelType))) continue;
    Json family = Json::object();
    merge(definitions, family, context);
    return family;
  }
  return {};
}

std::vector<std::string> knownModelTypes(mlir::MLIRContext* context) {
  std::vector<std::string> types;
  for (const EmbeddedFile& file : familyFiles()) {
    const Json definitions = parseFile(file, context);
    for (const Json& type : listAt(definitions, "model_types")) types.push_back(type.text);
  }
  llvm::sort(types);
  return types;
}

}  // namespace warpsmith
