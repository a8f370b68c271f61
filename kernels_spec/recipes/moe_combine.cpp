#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/moe_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const int64_t k = entry.integer("top_k");
  const Value y = kernel.input("y", {kRows, entry.integer("hidden")}, entry.type("dtype"), kernel.dims({"M"}));
  const Value places = kernel.input("places", {kRows, k}, kernel.getI32Type(), sampleRange(kernel, -1, "M-1"));
  const Value weights = kernel.input("weights", {kRows, k}, kernel.getF32Type());
  kernel.output("out", addCombination(kernel, y, places, weights, entry.type("out_dtype")),
                kernel.mayAlias({"shared"}));
  kernel.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{
      .op = "moe_combine",
      .doc = "Adds up the weighted outputs of each token's experts, and that of a shared expert.",
      .keys = {Key::integer("top_k", 1, kMostExpertsPerToken, "How many experts a token went to."),
               Key::integer("hidden", 1, 1 << 20, "The width of a row."),
               Key::type("dtype", {"bf16", "f16", "f32"}, "The type of `y`."),
               Key::type("out_dtype", {"bf16", "f16", "f32"}, "The type of `shared` and `out`.").orKey("dtype")},
      .scheduleKeys = segmentScheduleKeys(),
      .build = build};
});

}  // namespace
}  // namespace warpsmith
