#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/activation_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

bool isGated(const Entry& entry) { return !entry.has("gated") || entry.boolean("gated"); }

FailureOr<Value> activate(fuse::Builder& builder, Value x, const Entry& entry) {
  const int64_t width = entry.integer("width");
  const bool interleaved = entry.boolean("interleaved");
  if (interleaved && !isGated(entry)) return entry.error("interleaved") << "needs a gate";
  if (!isGated(entry)) return gatedActivation(builder, builder.toF32(x), Value(), entry);
  if (!interleaved || !entry.has("quantize")) return gatedActivation(builder, x, entry, interleaved);
  if (failed(verifyBlocksFitRow(entry.object("quantize"), width, /*inputs=*/2))) return failure();
  // A row that must be cut is padded to whole blocks first, so that its pairs fall into the same pieces.
  const int64_t block = std::min(Operand(entry.object("quantize")).blockK, width);
  const int64_t padded = 2 * llvm::divideCeilSigned(width, block) * block;
  const FailureOr<Value> activated =
      gatedActivation(builder, padded > kLongestRow ? builder.pad(x, padded) : x, entry, interleaved);
  return failed(activated) ? activated : builder.slice(*activated, 0, width);
}

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, (isGated(entry) ? 2 : 1) * entry.integer("width")}, entry.type("dtype"));
  const FailureOr<Value> activated = activate(kernel, x, entry);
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
  keys.push_back(
      Key::boolean("gated", "Without a gate, `x` is as wide as the result, and is only activated.").optional());
  keys.push_back(operandKey("quantize", "Also write `out` quantised, as `q` and `q_scale`.").optional());
  return Recipe{.op = "gated_activation",
                .doc = "Multiplies an activation of half of each row by the other half, and can quantise the result.",
                .keys = keys,
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
