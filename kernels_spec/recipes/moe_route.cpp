#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/route_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const FailureOr<Routing> routing = addRouting(kernel, entry);
  if (failed(routing)) return failure();
  kernel.output("weights", routing->weights);
  kernel.output("ids", kernel.convert(routing->ids, entry.type("index_type")));
  kernel.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "moe_route",
                .doc = "Chooses each token's experts and their weights from the router's logits.",
                .keys = routeKeys(),
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
