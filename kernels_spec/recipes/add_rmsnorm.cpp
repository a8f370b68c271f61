#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, entry.integer("hidden")}, entry.type("dtype"));
  const NormResults norm = addResidualAndNormalize(kernel, x, entry);

  const NamedAttribute inPlace("may_alias", kernel.getStrArrayAttr({"x", "residual"}));
  SmallVector<NamedAttribute> outAttrs = {inPlace};
  if (entry.has("quantize")) outAttrs.push_back(kernel.flag("optional"));
  kernel.output("out", norm.out, outAttrs);
  kernel.output("residual_out", norm.residualOut, inPlace);
  if (entry.has("quantize") && failed(addQuantizedOutputs(kernel, norm.out, entry, "quantize"))) return failure();
  kernel.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "add_rmsnorm",
                .doc = "Adds a residual and applies RMSNorm, and can quantise the result.",
                .keys = normKeys(),
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
