#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/norm_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, entry.integer("hidden")}, entry.type("dtype"));
  const Value residualOut = addResidual(kernel, x);
  if (failed(addNormOutputs(kernel, normalize(kernel, residualOut, entry), residualOut, entry))) return failure();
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
