#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder b(builder, builder.getLoc(), entry.text("name"));
  const int64_t k = entry.integer("top_k");
  const int64_t width = entry.has("width") ? entry.integer("width") : kRows;
  if (entry.has("width") && k > width) return entry.error("top_k") << k << " is more than the " << width << " scores";
  const Value scores = entry.has("width") ? b.input("scores", {kRows, width}, entry.type("dtype"))
                                          : b.input("scores", {kRows, kRows}, entry.type("dtype"), b.dims({"T", "N"}));
  const auto perRow = [&](StringRef name) {
    return b.input(name, {kRows}, b.getI32Type(), {{"default", b.getI64IntegerAttr(INT32_MAX)}});
  };
  const Value ends = entry.boolean("starts") ? b.input("lengths", {kRows}, b.getI32Type()) : perRow("lengths");
  Value counts = perRow("counts");
  Value starts;
  Value eligible;
  if (entry.boolean("starts")) {
    starts = b.max(b.input("starts", {kRows}, b.getI32Type()), 0);
    eligible = b.lessEqual(starts, b.iota({kRows, width}, 1, b.getI32Type()));
    counts = b.min(counts, b.sub(b.max(ends, 0), starts));
  }
  Value indices = b.topK(scores, k, eligible, ends, counts, !entry.boolean("sorted")).getIndices();
  if (starts) indices = b.max(b.sub(indices, starts), -1);
  b.output("indices", indices);
  b.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "indexer_topk",
                .doc = "Finds the positions of each row's highest scores, as DeepSeek's sparse attention does.",
                .keys = {Key::integer("top_k", 1, 4096, "How many positions a row gives at most."),
                         Key::integer("width", 1, 1 << 24, "The columns of `scores`, unless they are given at launch.")
                             .optional(),
                         Key::type("dtype", {"f32", "bf16", "f16"}, "The type of `scores`.").orElse("f32"),
                         Key::boolean("starts", "Rows begin at the columns `starts`, from which their positions count.")
                             .orElse(false),
                         Key::boolean("sorted", "The best position comes first, and not the lowest.").orElse(false)},
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
