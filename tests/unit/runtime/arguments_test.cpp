// Binding a call's values to a signature.
#include <random>
#include <set>

#include "runtime/core/overlap.h"
#include "tests/unit/runtime/fake_gpu.h"

namespace warpsmith {
namespace {

class Arguments : public FakeGpu {
 protected:
  /// Launches axpy on three rows, after `change` has had its way with x and y.
  absl::Status launchWith(const std::function<void(DLTensor& x, DLTensor& y)>& change, warpsmith_value alpha = {}) {
    TestCall call;
    DLTensor& x = call.tensor(kX, {3, 8}, {8, 1});
    call.add({});
    change(x, call.tensor(kY, {3, 8}, {8, 1}));
    call.add(alpha);
    onLaunch = [&](const cu::LaunchConfig&, void** parameters) {
      for (size_t i = 0; i < words.size(); ++i) words[i] = *static_cast<int64_t*>(parameters[i]);
      lastParameter = *static_cast<uint32_t*>(parameters[words.size()]);
    };
    return kernel().launch(call, {});
  }
  absl::Status launchWith(warpsmith_value alpha) {
    return launchWith([](auto&, auto&) {}, alpha);
  }

  std::array<int64_t, 7> words{};
  uint32_t lastParameter = 0;
};

void* at(uintptr_t address) { return std::bit_cast<void*>(address); }

TEST_F(Arguments, AddressesStridesAndDefaultsReachTheKernel) {
  EXPECT_OK(launchWith([](DLTensor& x, DLTensor& y) {
    x.byte_offset = 64;
    x.strides[0] = 0;
    y.strides[0] = 1;
    y.strides[1] = 5;
  }));
  EXPECT_THAT(words, testing::ElementsAre(kX + 64, 0, 4, kY, 4, 20, 0));
  EXPECT_EQ(std::bit_cast<float>(lastParameter), 2.0F);
}

TEST_F(Arguments, TheStrideOfASingleRowIsIgnored) {
  EXPECT_OK(launchWith([](DLTensor& x, DLTensor& y) {
    x.shape[0] = y.shape[0] = 1;
    x.strides[0] = -7;
    y.strides = nullptr;
  }));
  EXPECT_THAT(words, testing::ElementsAre(kX, 32, 4, kY, 32, 4, 0));
}

TEST_F(Arguments, AWrongTensorIsRefusedByName) {
  EXPECT_REFUSED(launchWith([](auto&, auto& y) { y.shape[0] = 2; }),
                 "launch \"axpy\": y has shape [2, 8], expected [T = 3, 8] (as x)");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.ndim = 1; }), "x has shape [3], expected [T, 8]");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.ndim = -1; }), "x has no valid shape");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.shape = nullptr; }), "x has no valid shape");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.shape[0] = -3; }), "x has shape [-3, 8]");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.dtype.bits = 64; }), "x has type f64, expected f32");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.strides[0] = -8; }), "x has strides [-8, 1], but none may be neg");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.strides[0] = INT64_MAX; }), "x has a shape or strides that no");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.byte_offset = 2; }), "x is at address 0x10002, which is not align");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.data = nullptr; }), "x has no valid address");
  EXPECT_REFUSED(launchWith([](auto&, auto& y) { y.device = {kDLCPU, 0}; }), "y is on cpu, but x is on cuda:0");
  EXPECT_REFUSED(launchWith([](auto&, auto& y) { y.device.device_id = 1; }), "y is on cuda:1, but x is on cuda:0");
  EXPECT_REFUSED(launchWith([](auto& x, auto&) { x.device = {kDLMetal, 0}; }), "x is on DLPack device type 8");
  EXPECT_REFUSED(launchWith([](auto&, auto& y) { y.strides[0] = 4; }), "y has shape [3, 8] and strides [4, 1], so its");
  EXPECT_REFUSED(kernel().launch(axpyCall(1001), {}), "x has 1001 rows, but at most 1000 fit");
  EXPECT_EQ(launches, 0);
}

TEST_F(Arguments, AWrongListIsRefused) {
  TestCall call;
  EXPECT_REFUSED(kernel().launch(call, {}), "x is missing");
  call.add({WARPSMITH_INTEGER});
  EXPECT_REFUSED(kernel().launch(call, {}), "x is a number, expected a tensor");
  for (int i = 0; i < 4; ++i) call.add({});
  EXPECT_REFUSED(kernel().launch(call, {}), "5 arguments were given, but it takes 4");
}

TEST_F(Arguments, ScalarsConvertOnlyWithoutLoss) {
  EXPECT_OK(launchWith({WARPSMITH_INTEGER, {.integer = -3}}));
  EXPECT_EQ(std::bit_cast<float>(lastParameter), -3.0F);
  EXPECT_REFUSED(launchWith({WARPSMITH_REAL, {.real = 1e300}}), "alpha is 1e+300, beyond f32");
  const DLTensor tensor{};
  EXPECT_REFUSED(launchWith({WARPSMITH_TENSOR, {.tensor = &tensor}}), "alpha is a tensor, expected a number");

  source.kernels[0]->arguments[3]->dtype = fb::DType::I32;
  open();
  EXPECT_OK(launchWith({WARPSMITH_REAL, {.real = -8.0}}));
  EXPECT_EQ(static_cast<int32_t>(lastParameter), -8);
  EXPECT_REFUSED(launchWith({WARPSMITH_REAL, {.real = 0.5}}), "alpha is 0.5, expected an integer");
  EXPECT_REFUSED(launchWith({WARPSMITH_INTEGER, {.integer = int64_t{1} << 31}}), "alpha is 2147483648, beyond i32");
}

TEST_F(Arguments, AnOutputMayBeItsInputOrInterleaveWithItButNotOverlapIt) {
  EXPECT_OK(launchWith([](auto& x, auto& y) { y.data = x.data; }));
  EXPECT_OK(launchWith([](auto& x, auto& y) {
    x.strides[0] = y.strides[0] = 16;
    y.data = at(kX + 32);
  }));
  EXPECT_REFUSED(launchWith([](auto&, auto& y) { y.data = at(kX + 32); }), "y overlaps x, which it may do only as");

  TestCall inPlace;
  inPlace.tensor(kX, {3, 8});
  inPlace.tensor(kX, {3, 8});
  EXPECT_REFUSED(kernel("twice").launch(inPlace, {}), "y overlaps x");
}

TEST_F(Arguments, ZeroRowsNeedNeitherMemoryNorADriver) {
  EXPECT_OK(launchWith([](auto& x, auto& y) {
    x.shape[0] = y.shape[0] = 0;
    x.data = y.data = nullptr;
  }));
  EXPECT_EQ(calls, 0);
}

TEST_F(Arguments, OutputShapesFollowFromTheInputs) {
  TestCall call;
  call.tensor(0, {5, 8});
  EXPECT_THAT(kernel().inferShape(call, 2).value(), testing::ElementsAre(5, 8));
  call.tensor(0, {7});
  EXPECT_REFUSED(kernel().inferShape(call, 2), "bias has shape [7], expected [8]");
}

std::multiset<int64_t> bytesOf(const BoundArgument& view) {
  std::multiset<int64_t> bytes;
  for (int64_t i = 0; i < view.sizes[0] * view.sizes[1] * view.sizes[2]; ++i) {
    const int64_t offset = (i % view.sizes[0] * view.strides[0]) +
                           (i / view.sizes[0] % view.sizes[1] * view.strides[1]) +
                           (i / view.sizes[0] / view.sizes[1] * view.strides[2]);
    for (int byte = 0; byte < view.elementBytes; ++byte) bytes.insert(view.word + (offset * view.elementBytes) + byte);
  }
  return bytes;
}

BoundArgument randomView(std::mt19937& random) {
  BoundArgument view{.word = static_cast<int64_t>(random() % 64), .rank = 3};
  view.elementBytes = 1 << (random() % 3);
  for (size_t axis = 0; axis < view.rank; ++axis) {
    view.sizes[axis] = 1 + (random() % 3);
    view.strides[axis] = random() % 24;
  }
  view.spanBytes = *bytesOf(view).rbegin() + 1 - view.word;
  return view;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(2);
  int interleaved = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const BoundArgument a = randomView(random);
    const BoundArgument b = randomView(random);
    const std::multiset<int64_t> ofA = bytesOf(a);
    const bool shared = std::ranges::any_of(bytesOf(b), [&](int64_t byte) { return ofA.contains(byte); });
    ASSERT_EQ(overlap(a, b), shared) << trial;
    interleaved += !shared && spansIntersect(a, b) ? 1 : 0;
    ASSERT_TRUE(!hasDistinctElements(a) || std::ranges::adjacent_find(ofA) == ofA.end()) << trial;
  }
  EXPECT_GT(interleaved, 500);
}

TEST(Overlap, TellsApartTheSlicesOfALargeTensor) {
  const auto heads = [](int64_t first) {
    constexpr int64_t kTokens = 300000;
    return BoundArgument{first * 256, ((kTokens - 1) * 32768) + 16384, 3, 2, true, {kTokens, 64, 128}, {16384, 128, 1}};
  };
  EXPECT_FALSE(overlap(heads(0), heads(64)));
  EXPECT_TRUE(overlap(heads(0), heads(63)));
}

}  // namespace
}  // namespace warpsmith
