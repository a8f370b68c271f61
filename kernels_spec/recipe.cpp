#include "kernels_spec/recipe.h"

namespace warpsmith {
namespace {

constexpr size_t kMostArchitectures = 64;

/// Functions, so that no recipe is described before the constants that it uses exist.
std::vector<Recipe (*)()>& describers() {
  static std::vector<Recipe (*)()> functions;
  return functions;
}

}  // namespace

RecipeRegistration::RecipeRegistration(Recipe (*describe)()) noexcept { describers().push_back(describe); }

std::vector<Key> Recipe::allKeys() const {
  std::vector<Key> all = {Key::text("name", "What the kernel is called at launch."), Key::choice("op", {op}, doc)};
  llvm::append_range(all, keys);
  all.push_back(Key::boolean("batch_invariant", "Keeps a row's bits independent of the batch.").orElse(false));
  all.push_back(Key::list(Key::text("arch", "Only these of the architectures get the kernel."), 1, kMostArchitectures)
                    .optional());
  std::vector<Key> pins = scheduleKeys;
  for (Key& pin : pins) pin.required = false;
  all.push_back(
      Key::object("schedule", pins, "Pins choices that the compiler otherwise makes.").orElse(Json::object()));
  return all;
}

llvm::ArrayRef<Recipe> allRecipes() {
  static const std::vector<Recipe> kRecipes = [] {
    std::vector<Recipe> recipes;
    for (const auto describe : describers()) recipes.push_back(describe());
    std::ranges::sort(recipes, {}, &Recipe::op);
    return recipes;
  }();
  return kRecipes;
}

const Recipe* findRecipe(llvm::StringRef op) {
  const Recipe* recipe = llvm::find_if(allRecipes(), [&](const Recipe& candidate) { return candidate.op == op; });
  return recipe == allRecipes().end() ? nullptr : recipe;
}

}  // namespace warpsmith
