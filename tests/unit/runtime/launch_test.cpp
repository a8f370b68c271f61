// Choosing a variant and its code, and what the driver is then given.
#include "tests/unit/runtime/fake_gpu.h"

namespace warpsmith {
namespace {

using fb::ExprOp;
using testing::ElementsAre;

class Launching : public FakeGpu {
 protected:
  fb::KernelT& axpy() { return *source.kernels[0]; }
  fb::LaunchT& firstLaunch() { return *axpy().variants[0]->launches[0]; }
  size_t variantFor(const TestCall& call, const LaunchOptions& options = {}) {
    return kernel().plan(call, options).value().variant;
  }

  void buildFor(const char* first, const char* second) {
    axpy().variants[0]->arch = first;
    axpy().variants[1]->arch = second;
    open();
  }

  /// What a first launch loads, when the code has a cubin from CUDA 13.
  std::vector<std::string> imagesLoaded(BundleOptions options = {}) {
    source.code[0]->cubin = {0x7f, 'E', 'L', 'F'};
    source.code[0]->cubin_cuda_version = 13010;
    open(options);
    images.clear();
    EXPECT_OK(kernel().launch(axpyCall(1), {}));
    return images;
  }

  int64_t evaluate(ExprOp op, int64_t a, int64_t b, const LaunchOptions& options = {}) {
    source = sampleBundle();
    const int32_t first = addConstant(axpy(), a);
    const int32_t second = addConstant(axpy(), b);
    firstLaunch().parameters[0]->value_expr = addExpr(axpy(), op, first, second, addConstant(axpy(), 99));
    open();
    int64_t result = 0;
    onLaunch = [&](const cu::LaunchConfig&, void** parameters) { result = *static_cast<int64_t*>(parameters[0]); };
    EXPECT_OK(kernel().launch(axpyCall(1), options));
    return result;
  }
};

LaunchOptions forcing(uint32_t variant) { return {.flags = WARPSMITH_LAUNCH_FORCE_VARIANT, .variant = variant}; }

TEST_F(Launching, EachOperationHasItsValue) {
  const std::vector<std::tuple<ExprOp, int64_t, int64_t, int64_t>> cases = {
      {ExprOp::Add, 7, -9, -2},     {ExprOp::Add, INT64_MAX, 1, INT64_MIN},
      {ExprOp::Sub, 7, 9, -2},      {ExprOp::Mul, 1 << 30, 1 << 30, int64_t{1} << 60},
      {ExprOp::Div, -7, 2, -3},     {ExprOp::Div, INT64_MIN, -1, INT64_MIN},
      {ExprOp::Div, 7, 0, 0},       {ExprOp::CeilDiv, 7, 2, 4},
      {ExprOp::CeilDiv, 6, 3, 2},   {ExprOp::CeilDiv, -7, 2, -3},
      {ExprOp::CeilDiv, -7, -2, 4}, {ExprOp::CeilDiv, 7, 0, 0},
      {ExprOp::Rem, 23, 16, 7},     {ExprOp::Rem, 23, 6, 5},
      {ExprOp::Rem, -23, 16, -7},   {ExprOp::Rem, INT64_MIN, -1, 0},
      {ExprOp::Rem, 7, 0, 0},       {ExprOp::Min, 3, -4, -4},
      {ExprOp::Max, 3, -4, 3},      {ExprOp::Equal, 3, 3, 1},
      {ExprOp::NotEqual, 3, 3, 0},  {ExprOp::Less, 3, 3, 0},
      {ExprOp::LessEqual, 3, 3, 1}, {ExprOp::And, 6, 3, 2},
      {ExprOp::Or, 6, 3, 7},        {ExprOp::Select, 1, 5, 5},
      {ExprOp::Select, 0, 5, 99},   {ExprOp::SmCount, 0, 0, 132},
  };
  for (const auto& [op, a, b, result] : cases) EXPECT_EQ(evaluate(op, a, b), result) << fb::EnumNameExprOp(op) << a;
  EXPECT_EQ(evaluate(ExprOp::SmCount, 0, 0, {.sm_limit = 16}), 16);
  EXPECT_EQ(evaluate(ExprOp::SmCount, 0, 0, {.sm_limit = 1000}), 132);
}

TEST_F(Launching, TheFirstVariantThatIsRightAndPreferredIsChosen) {
  const TestCall misaligned = axpyCall(4, {kDLCUDA, 0}, kX + 4);
  EXPECT_EQ(variantFor(axpyCall(4)), 0U);
  EXPECT_EQ(variantFor(axpyCall(5)), 1U);
  EXPECT_EQ(variantFor(misaligned), 1U);

  axpy().variants[1]->guard_expr = addConstant(axpy(), 0);
  open();
  EXPECT_EQ(variantFor(axpyCall(5)), 0U);
  EXPECT_REFUSED(kernel().launch(misaligned, {}), "none of its 2 variants takes");
}

TEST_F(Launching, AForcedVariantMayBeSlowButNotWrong) {
  EXPECT_EQ(variantFor(axpyCall(5), forcing(0)), 0U);
  EXPECT_EQ(variantFor(axpyCall(1), forcing(1)), 1U);
  EXPECT_REFUSED(kernel().launch(axpyCall(4, {kDLCUDA, 0}, kX + 4), forcing(0)), "variant 0 (few) does not take");
  EXPECT_REFUSED(kernel().launch(axpyCall(4), forcing(2)), "there is no variant 2");
  EXPECT_REFUSED(kernel().launch(axpyCall(4), {.flags = 64}), "does not know the flags 0x40");

  // This guard reuses what the guard before it has computed.
  axpy().variants[1]->guard_expr = axpy().variants[0]->guard_expr;
  open();
  EXPECT_EQ(variantFor(axpyCall(1), forcing(1)), 1U);
}

TEST_F(Launching, TheNewestArchitectureThatRunsIsChosen) {
  for (const auto& [device, variant] : {std::pair{80, 0U}, {89, 0U}, {90, 1U}, {100, 0U}, {120, 0U}}) {
    capability = device;
    buildFor("sm_80", "sm_90a");
    EXPECT_EQ(variantFor(axpyCall(1)), variant) << device;
  }
  EXPECT_FAILS(kernel().launch(axpyCall(1), forcing(1)), kUnsupportedDevice, "built for sm_90a, which Fake GPU cannot");
  capability = 86;
  buildFor("sm_89", "sm_90a");
  const char* const misfit = "built for sm_89, sm_90a, which Fake GPU (sm_86) cannot run";
  EXPECT_FAILS(kernel().launch(axpyCall(1), {}), kUnsupportedDevice, misfit);
  EXPECT_FAILS(kernel().prepare({kDLCUDA, 0}), kUnsupportedDevice, misfit);
  EXPECT_FAILS(kernel().prepare({kDLCUDA, 2}), kNoDriver, "there is no device 2; the driver sees 2");
  EXPECT_TRUE(bundle->checkFits({kDLCUDA, 0}).ok()) << "its other kernels run here";
  capability = 75;
  buildFor("sm_89", "sm_90a");
  EXPECT_FAILS(bundle->checkFits({kDLCUDA, 0}), kUnsupportedDevice, "which Fake GPU (sm_75) cannot run");
}

TEST_F(Launching, TheAdvisedArchitectureExistsAndRuns) {
  for (const auto& [device, advice] : {std::pair{75, "needs sm_80 or later"},
                                       {86, "--arch sm_86"},
                                       {87, "--arch sm_87"},
                                       {100, "--arch sm_100a"},
                                       {103, "--arch sm_103a"},
                                       {107, "--arch sm_100f"},
                                       {110, "--arch sm_89"},
                                       {120, "--arch sm_120a"}}) {
    capability = device;
    buildFor("sm_90a", "sm_121a");
    EXPECT_FAILS(kernel().launch(axpyCall(1), {}), kUnsupportedDevice, advice);
  }
}

TEST_F(Launching, TheCubinIsPreferredWhereItCanRun) {
  capability = 89;
  EXPECT_THAT(imagesLoaded(), ElementsAre("cubin"));
  EXPECT_THAT(imagesLoaded({.ptxOnly = true}), ElementsAre("ptx"));
  cubinResult = cu::Result::InvalidImage;
  EXPECT_THAT(imagesLoaded(), ElementsAre("cubin", "ptx"));
  cudaVersion = 12080;
  EXPECT_THAT(imagesLoaded(), ElementsAre("ptx"));
  cudaVersion = 13000;
  capability = 90;
  EXPECT_THAT(imagesLoaded(), ElementsAre("ptx"));
}

TEST_F(Launching, ADriverOlderThanThePtxIsNamed) {
  source.code[0]->ptx_version = 87;
  cudaVersion = 12040;
  open();
  EXPECT_FAILS(kernel().launch(axpyCall(1), {}), kUnsupportedDevice,
               "driver for CUDA 12.8, but this one supports 12.4");
  capability = 80;
  cudaVersion = 13000;
  source.code[0]->ptx_version = 91;
  EXPECT_THAT(imagesLoaded(), ElementsAre("cubin"));
}

TEST_F(Launching, TheConfigurationReachesTheDriver) {
  firstLaunch().cluster = 16;
  firstLaunch().shared_bytes = 200000;
  firstLaunch().pdl = true;
  open();
  std::string seen;
  onLaunch = [&](const cu::LaunchConfig& config, void**) {
    seen = absl::StrCat(config.grid.x, "x", config.grid.y, " of ", config.block.x, ", ", config.sharedBytes, " on ",
                        std::bit_cast<uintptr_t>(config.stream));
    for (const cu::LaunchAttribute& each : std::span(config.attributes, config.attributeCount)) {
      absl::StrAppend(&seen, ", ", static_cast<int>(each.id), "=", each.value[0], ":", each.value[1]);
    }
  };
  EXPECT_OK(kernel().launch(axpyCall(3), {.stream = std::bit_cast<void*>(uintptr_t{77})}));
  EXPECT_EQ(seen, "3x1 of 8, 200000 on 77, 4=16:1, 6=1:0");
  EXPECT_OK(kernel().launch(axpyCall(3), {.flags = WARPSMITH_LAUNCH_NO_PDL}));
  EXPECT_EQ(seen, "3x1 of 8, 200000 on 0, 4=16:1");
  EXPECT_EQ(attributes[cu::FunctionAttribute::MaxDynamicSharedSizeBytes], 200000);
  EXPECT_EQ(attributes[cu::FunctionAttribute::NonPortableClusterSizeAllowed], 1);
}

TEST_F(Launching, ATensorMapIsEncodedFromTheArguments) {
  auto& map = firstLaunch().parameters[1]->tensor_map = std::make_unique<fb::TensorMapT>();
  map->address_expr = addExpr(axpy(), ExprOp::Address, 2);
  map->element_bytes = 4;
  map->size_exprs = {addConstant(axpy(), 8), addExpr(axpy(), ExprOp::Size, 2, 0)};
  map->stride_exprs = {addConstant(axpy(), 32)};
  map->box = {8, 2};
  map->swizzle_bytes = 128;
  map->l2_promotion_bytes = 128;
  open();
  onLaunch = [](const cu::LaunchConfig&, void** parameters) {
    EXPECT_EQ(std::bit_cast<uintptr_t>(parameters[1]) % 64, 0U);
    EXPECT_EQ(static_cast<cu::TensorMap*>(parameters[1])->opaque[0], kY);
  };
  EXPECT_OK(kernel().launch(axpyCall(3), {}));
  EXPECT_EQ(tensorMap, "type 2 sizes 8x3 strides 32 box 8x2 swizzle 3 promotion 2");
}

TEST_F(Launching, BlackwellGetsNeitherTheLargeTensorBitOnASmallTensorNorAStrideOf0) {
  uint64_t word = 0;
  onLaunch = [&](const cu::LaunchConfig&, void** parameters) {
    word = static_cast<cu::TensorMap*>(parameters[1])->opaque[1];
  };
  // Two rows of 32 bytes.
  const auto launch = [&](int32_t device, int64_t stride) {
    auto& map = firstLaunch().parameters[1]->tensor_map = std::make_unique<fb::TensorMapT>();
    map->address_expr = addExpr(axpy(), ExprOp::Address, 2);
    map->element_bytes = 4;
    map->size_exprs = {addConstant(axpy(), 8), addConstant(axpy(), 2)};
    map->stride_exprs = {addConstant(axpy(), stride)};
    map->box = {8, 2};
    capability = device;
    open();
    return kernel().launch(axpyCall(3), {});
  };
  EXPECT_REFUSED(launch(120, 0), "y has a stride of 0");
  EXPECT_EQ(launches, 0);
  constexpr uint64_t kCleared = 0xFFFFFFFFFFDFFFFF;
  for (const auto& [device, stride, expected] : {std::tuple{100, 64, kCleared},
                                                 {121, 131072 - 48, kCleared},
                                                 {121, 131072 - 32, UINT64_MAX},
                                                 {90, 64, UINT64_MAX}}) {
    EXPECT_OK(launch(device, stride));
    EXPECT_EQ(word, expected) << device << " " << stride;
  }
}

TEST_F(Launching, AnEmptyGridIsSkippedAndAnImpossibleOneIsRefused) {
  firstLaunch().grid_exprs[1] = addConstant(axpy(), 0);
  open();
  EXPECT_OK(kernel().launch(axpyCall(3), {}));
  firstLaunch().grid_exprs[1] = addConstant(axpy(), 65536);
  open();
  EXPECT_REFUSED(kernel().launch(axpyCall(3), {}), "a grid of 3 x 65536 x 1 blocks");
  EXPECT_EQ(launches, 0);
}

TEST_F(Launching, TheWorkspaceIsCheckedBeforeAnythingRuns) {
  TestCall call;
  call.tensor(kX, {3, 8});
  call.tensor(kY, {3, 8});
  const auto launch = [&](uintptr_t address, size_t bytes) {
    return kernel("twice").launch(call, {.workspace = std::bit_cast<void*>(address), .workspace_bytes = bytes});
  };
  EXPECT_TRUE(kernel("twice").mayNeedWorkspace());
  EXPECT_FALSE(kernel("axpy").mayNeedWorkspace());
  EXPECT_EQ(kernel("twice").plan(call, {}).value().workspaceBytes, 96U);
  EXPECT_REFUSED(launch(0, 96), "the workspace has 0 bytes, but these arguments need 96");
  EXPECT_REFUSED(launch(0x100, 95), "the workspace has 95 bytes");
  EXPECT_REFUSED(launch(0x108, 96), "not aligned to 16");
  EXPECT_REFUSED(launch(kY - 80, 96), "the workspace overlaps y");
  EXPECT_EQ(launches, 0);
  EXPECT_OK(launch(kY - 96, 96));
  EXPECT_EQ(launches, 2);
}

}  // namespace
}  // namespace warpsmith
