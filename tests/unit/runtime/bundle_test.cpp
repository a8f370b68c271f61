// Opening a bundle: the container, validation, and files that have been tampered with.
#include <random>

#include "runtime/schema/container.h"
#include "tests/unit/runtime/fake_gpu.h"

namespace warpsmith {
namespace {

TEST(Container, RefusesEveryTruncationAndEveryAlteredByte) {
  const std::string file = fileOf(sampleBundle());
  ASSERT_OK(Bundle::fromBytes(file));
  for (size_t i = 0; i < file.size(); ++i) {
    std::string altered = file;
    altered[i] = static_cast<char>(altered[i] ^ (1 << (i % 8)));
    ASSERT_FALSE(Bundle::fromBytes(altered).ok()) << "byte " << i;
    ASSERT_EQ(Bundle::fromBytes(file.substr(0, i)).status().code(), kBadBundle) << i << " bytes";
  }
}

TEST(Container, SaysWhatIsWrong) {
  std::string file = fileOf(sampleBundle());
  EXPECT_FAILS(Bundle::fromBytes(R"({"kernels": []})"), kBadBundle, "not a warpsmith bundle");
  EXPECT_FAILS(Bundle::fromBytes(file.substr(0, 100)), kBadBundle, "damaged: it has 68 bytes after its header");
  EXPECT_FAILS(Bundle::fromBytes(file + "\n"), kBadBundle, "damaged");
  file.back() ^= 1;
  EXPECT_FAILS(Bundle::fromBytes(file), kBadBundle, "checksum");
  file[8] = 7;
  EXPECT_FAILS(Bundle::fromBytes(file), kNewerFormat, "format version 7, but this runtime reads up to version 1");
  EXPECT_FAILS(Bundle::open("no/such.wsb"), absl::StatusCode::kNotFound, "cannot open no/such.wsb");
  EXPECT_FAILS(Bundle::open("."), kIoError, "Is a directory");
}

TEST(Validation, NamesEachFault) {
  using Change = std::function<void(fb::KernelT&, fb::LaunchT&)>;
  const std::vector<std::pair<const char*, Change>> faults = {
      {"two kernels are named \"twice\"", [](auto& kernel, auto&) { kernel.name = "twice"; }},
      {"two arguments are named \"x\"", [](auto& kernel, auto&) { kernel.arguments[1]->name = "x"; }},
      {"no proper name", [](auto& kernel, auto&) { kernel.name = std::string("a\0b", 3); }},
      {"it has no variant", [](auto& kernel, auto&) { kernel.variants.clear(); }},
      {"not an earlier entry", [](auto& kernel, auto&) { addExpr(kernel, fb::ExprOp::Add, 0, kernel.exprs.size()); }},
      {"no such tensor axis", [](auto& kernel, auto&) { addExpr(kernel, fb::ExprOp::Size, 0, 2); }},
      {"no such tensor", [](auto& kernel, auto&) { addExpr(kernel, fb::ExprOp::Address, 3); }},
      {"no such scalar", [](auto& kernel, auto&) { addExpr(kernel, fb::ExprOp::Scalar, 0); }},
      {"unknown operation", [](auto& kernel, auto&) { addExpr(kernel, fb::ExprOp{99}); }},
      {"more than the limit of 2048", [](auto& kernel, auto&) { kernel.exprs.resize(2049); }},
      {"may alias only inputs", [](auto& kernel, auto&) { kernel.arguments[2]->may_alias = {2}; }},
      {"a scalar is f32", [](auto& kernel, auto&) { kernel.arguments[3]->dtype = fb::DType::F16; }},
      {"depends on the device",
       [](auto& kernel, auto&) { kernel.arguments[0]->shape[1]->size_expr = addExpr(kernel, fb::ExprOp::SmCount); }},
      {"unknown architecture", [](auto& kernel, auto&) { kernel.variants[0]->arch = "gfx90a"; }},
      {"no expression -2", [](auto& kernel, auto&) { kernel.variants[0]->preferred_expr = -2; }},
      {"variant \"few\": there is no code 2", [](auto&, auto& launch) { launch.code = 2; }},
      {"a grid has three sizes", [](auto&, auto& launch) { launch.grid_exprs.pop_back(); }},
      {"1 to 1024 threads", [](auto&, auto& launch) { launch.threads = 0; }},
      {"1, 2, 4 or 8 bytes", [](auto&, auto& launch) { addParameter(launch, 0, 16); }},
      {"sizes, strides and box disagree",
       [](auto&, auto& launch) { launch.parameters[0]->tensor_map = std::make_unique<fb::TensorMapT>(); }},
  };
  for (const auto& [message, change] : faults) {
    fb::BundleT bundle = sampleBundle();
    change(*bundle.kernels[0], *bundle.kernels[0]->variants[0]->launches[0]);
    EXPECT_FAILS(Bundle::fromBytes(fileOf(bundle)), kBadBundle, message);
  }
}

TEST_F(FakeGpu, AnAlteredBundleWithAMatchingChecksumIsRefusedOrLaunchesSafely) {
  const std::string payload = fileOf(source).substr(kContainerHeaderBytes);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<uint8_t> altered(payload.begin(), payload.end());
    for (int i = 0; i < 3; ++i) altered[random() % altered.size()] = random() % 2 != 0 ? random() : random() % 8;
    const auto opened = Bundle::fromBytes(sealBundle(altered), {.cudaDriver = &driver});
    refused += opened.ok() ? 0 : 1;
    if (opened.ok() && !(*opened)->kernels().empty()) (*opened)->kernels()[0].launch(axpyCall(3), {}).IgnoreError();
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(launches, 100);
}

TEST_F(FakeGpu, OpeningCallsNoDriverFunction) {
  EXPECT_FAILS(bundle->find("axpi"), absl::StatusCode::kNotFound, "no kernel \"axpi\"; it has axpy, twice, copy_bf16");
  bundle.reset();
  EXPECT_EQ(calls, 0);
}

}  // namespace
}  // namespace warpsmith
