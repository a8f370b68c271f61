#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/activation_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, 2 * entry.integer("width")}, entry.type("dtype"));
  const FailureOr<Value> activated = gatedActivation(kernel, x, entry, entry.boolean("interleaved"));
  if (failed(activated)) return failure();
  const Value out = kernel.convert(*activated, entry.type("dtype"));
  if (entry.has("quantize")) {
    kernel.output("out", out, kernel.flag("optional"));
    if (failed(addQuantizedOutputs(kernel, out, entry, "quantize"))) return failure();
  } else {
    kernel.output("out", out);
  }
  kernel.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  std::vector<Key> keys = {Key::integer("width", 1, 1 << 19, "The width of the result. `x` is twice as wide."),
                           Key::type("dtype", {"bf16", "f16", "f32"}, "The type of `x` and `out`.")};
  llvm::append_range(keys, activationKeys());
  keys.push_back(Key::boolean("interleaved", "Gates and ups alternate. Otherwise all gates come first.").orElse(false));
  keys.push_back(operandKey("quantize", "Also write `out` quantised, as `q` and `q_scale`.").optional());
  return Recipe{.op = "gated_activation",
                .doc = "Multiplies an activation of half of each row by the other half, and can quantise the result.",
                .keys = keys,
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
