#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, entry.integer("width")}, entry.type("dtype"));
  if (failed(addQuantizedOutputs(kernel, x, entry, "to"))) return failure();
  kernel.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "quantize",
                .doc = "Quantises rows in blocks, as the operand of a block-scaled GEMM.",
                .keys = {Key::integer("width", 1, 1 << 20, "The width of a row."),
                         Key::type("dtype", {"bf16", "f16", "f32"}, "The type of `x`."),
                         operandKey("to", "The quantised format.")},
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
