#include "kernels_spec/spec_outline.h"

#include "kernels_spec/limits.h"

namespace warpsmith {
namespace {

Key opKey() {
  std::vector<std::string> ops;
  for (const Recipe& recipe : allRecipes()) ops.push_back(recipe.op);
  return Key::choice("op", ops, "What the kernel computes.");
}

Key specKey(std::vector<Key> entryKeys) {
  return Key::object(
      "", {Key::list(Key::object("kernels", std::move(entryKeys), "The kernels to compile."), 1, kMaxKernelsInFile)},
      "Kernels for warpsmith to compile.");
}

}  // namespace

mlir::LogicalResult checkOutline(const Json& spec, const JsonPath& root) {
  if (spec.find("model_type") != nullptr) {
    return root.error(spec.position) << "this is a model's config, not a spec; give it to --model";
  }
  const Json* kernels = spec.find("kernels");
  if (!spec.is(Json::Kind::Object) || spec.find("op") != nullptr) {
    return root.error(spec.position) << R"(a spec has the form {"kernels": [{"name": ..., "op": ...}]})";
  }
  if (kernels != nullptr && kernels->items.size() > kMaxKernelsInFile) {
    return root.member("kernels").error(kernels->position)
           << kernels->items.size() << " kernels are more than the limit of " << kMaxKernelsInFile;
  }
  Json outline = spec;
  for (JsonMember& member : outline.members) {
    for (Json& entry : member.value.items) entry.members.clear();
  }
  return normalize(outline, specKey({}), root);
}

const Recipe* recipeOf(Json object, const JsonPath& path) {
  std::erase_if(object.members, [](const JsonMember& member) { return member.key != "op"; });
  const mlir::FailureOr<Entry> entry = Entry::parse(object, {opKey()}, path);
  return failed(entry) ? nullptr : findRecipe(entry->text("op"));
}

Json specSchema() {
  // Each op's keys apply on condition, which gives validators better messages than a `oneOf` does.
  Json cases = Json::list();
  for (const Recipe& recipe : allRecipes()) {
    const Json isOp = Json::object({{"op", Json::object({{"const", recipe.op}})}});
    cases.items.push_back(Json::object({{"if", Json::object({{"properties", isOp}, {"required", Json::list({"op"})}})},
                                        {"then", Key::object("", recipe.allKeys(), recipe.doc).schema()}}));
  }
  const Json entry = Json::object({{"type", "object"},
                                   {"properties", Json::object({{"op", opKey().schema()}})},
                                   {"required", Json::list({"op"})},
                                   {"allOf", cases}});
  const Key spec = specKey({});
  Json kernels = spec.fields.front().schema();
  kernels.set("items", entry);
  Json schema = spec.schema();
  schema.set("properties", Json::object({{"kernels", kernels}}));
  schema.members.insert(schema.members.begin(), {"$schema", "https://json-schema.org/draft/2020-12/schema"});
  return schema;
}

}  // namespace warpsmith
