#include "runtime/harness/dry_run.h"

#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {
namespace {

fb::PreconditionT& addPrecondition(fb::KernelT& kernel, int32_t holds) {
  fb::PreconditionT& added = *kernel.preconditions.emplace_back(std::make_unique<fb::PreconditionT>());
  added.holds_expr = holds;
  added.message = "it does not hold";
  return added;
}

TEST(DryRun, AGroupIsMadeForTheRowsWhateverTheOutputsLength) {
  fb::BundleT source = sampleBundle();
  fb::KernelT& axpy = *source.kernels.front();
  axpy.collective = std::make_unique<fb::CollectiveT>();
  *axpy.collective = {
      .world = 2, .state_bytes_expr = addConstant(axpy, 256), .staging_bytes_expr = addConstant(axpy, 0)};
  const int32_t capacity = addExpr(axpy, fb::ExprOp::Group, static_cast<int32_t>(fb::GroupField::MaxRows));
  addPrecondition(axpy,
                  addExpr(axpy, fb::ExprOp::LessEqual, axpy.arguments.front()->shape.front()->size_expr, capacity));
  // As long as swizzled scales are, and as nameless.
  *axpy.arguments[2]->shape.front() = {.size_expr = addConstant(axpy, 512)};
  const auto bundle = Bundle::fromBytes(fileOf(source));
  ASSERT_OK(bundle);
  DryRun call((*bundle)->kernels().front(), {});
  ASSERT_OK(call.bind({{"x", {.shape = {5, 8}}}, {"y", {.shape = {512, 8}}}}, {}));
  EXPECT_EQ(call.groupRows(), 5);
}

TEST(Features, OnlyARuntimeThatLacksOneRefusesTheCall) {
  const auto planWith = [](fb::Feature feature) {
    fb::BundleT source = sampleBundle();
    addPrecondition(*source.kernels.front(), addConstant(*source.kernels.front(), 0)).unless_runtime_has = feature;
    return (*Bundle::fromBytes(fileOf(source)))->kernels().front().plan(axpyCall(3, {kDLCPU, 0}), {});
  };
  EXPECT_OK(planWith(fb::Feature::SignedBytes));
  EXPECT_REFUSED(planWith(static_cast<fb::Feature>(200)), "it does not hold");
}

TEST(Features, AConstantTellsWhetherTheRuntimeHasOne) {
  const auto planWith = [](int32_t feature) {
    fb::BundleT source = sampleBundle();
    addPrecondition(*source.kernels.front(), addExpr(*source.kernels.front(), fb::ExprOp::Constant, feature));
    return (*Bundle::fromBytes(fileOf(source)))->kernels().front().plan(axpyCall(3, {kDLCPU, 0}), {});
  };
  EXPECT_OK(planWith(static_cast<int32_t>(fb::Feature::BoxRows)));
  EXPECT_REFUSED(planWith(200), "it does not hold");
}

}  // namespace
}  // namespace warpsmith
