// What the C API adds to the core: null pointers, struct sizes and status codes.
#include <thread>

#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {
namespace {

using testing::HasSubstr;

class CApi : public testing::Test {
 protected:
  CApi() {
    const std::string file = fileOf(sampleBundle());
    EXPECT_EQ(warpsmith_bundle_open_memory(file.data(), file.size(), nullptr, &bundle), WARPSMITH_OK);
    EXPECT_EQ(warpsmith_bundle_find_kernel(bundle, "axpy", &kernel), WARPSMITH_OK);
  }
  ~CApi() override { warpsmith_bundle_close(bundle); }

  warpsmith_status launchNothing(const warpsmith_launch_options* options) const {
    const TestCall call = axpyCall(0);
    return warpsmith_launch(kernel, Values(call).data(), Values(call).size(), options);
  }

  warpsmith_bundle* bundle = nullptr;
  const warpsmith_kernel* kernel = nullptr;
};

TEST_F(CApi, NullPointersAndBadIndicesAreRefused) {
  warpsmith_bundle* other = bundle;
  const warpsmith_kernel* found = nullptr;
  warpsmith_argument_info argument{sizeof argument};
  warpsmith_variant_info variant{sizeof variant};
  for (const warpsmith_status status : {
           warpsmith_bundle_open(nullptr, nullptr, &other),
           warpsmith_bundle_open("a.wsb", nullptr, nullptr),
           warpsmith_bundle_kernel_at(nullptr, 0, &found),
           warpsmith_bundle_kernel_at(bundle, 5, &found),
           warpsmith_bundle_find_kernel(bundle, nullptr, &found),
           warpsmith_kernel_describe(kernel, nullptr),
           warpsmith_kernel_argument(kernel, 4, &argument),
           warpsmith_kernel_variant(kernel, 2, &variant),
           warpsmith_kernel_find_argument(kernel, "x", nullptr),
           warpsmith_prepare(kernel, {kDLMetal, 0}),
           warpsmith_launch(nullptr, nullptr, 0, nullptr),
           warpsmith_launch(kernel, nullptr, 3, nullptr),
       }) {
    EXPECT_EQ(status, WARPSMITH_INVALID_ARGUMENT);
  }
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(warpsmith_bundle_kernel_count(nullptr), 0U);
}

TEST_F(CApi, EachKindOfBadFileHasItsStatus) {
  warpsmith_bundle* other = nullptr;
  std::string file = fileOf(sampleBundle());
  EXPECT_EQ(warpsmith_bundle_open("no/such.wsb", nullptr, &other), WARPSMITH_NOT_FOUND);
  EXPECT_EQ(warpsmith_bundle_open(".", nullptr, &other), WARPSMITH_IO_ERROR);
  EXPECT_EQ(warpsmith_bundle_open_memory(file.data(), 99, nullptr, &other), WARPSMITH_BAD_BUNDLE);
  file[8] = 2;
  EXPECT_EQ(warpsmith_bundle_open_memory(file.data(), file.size(), nullptr, &other), WARPSMITH_NEWER_FORMAT);
}

TEST_F(CApi, OptionsMayComeFromAnOlderOrNewerHeader) {
  struct Newer {
    warpsmith_launch_options known;
    uint64_t added;
  } newer{{sizeof newer}, 0};
  EXPECT_EQ(launchNothing(&newer.known), WARPSMITH_OK);
  newer.added = 1;
  EXPECT_EQ(launchNothing(&newer.known), WARPSMITH_INVALID_ARGUMENT);
  EXPECT_THAT(warpsmith_last_error(), HasSubstr("does not know"));

  const warpsmith_launch_options older{offsetof(warpsmith_launch_options, workspace)};
  EXPECT_EQ(launchNothing(&older), WARPSMITH_OK);
  const warpsmith_launch_options unsized{};
  EXPECT_EQ(launchNothing(&unsized), WARPSMITH_INVALID_ARGUMENT);
  EXPECT_THAT(warpsmith_last_error(), HasSubstr("struct_size is 0"));
}

TEST_F(CApi, AResultStopsAtTheCallersSize) {
  warpsmith_kernel_info info{offsetof(warpsmith_kernel_info, variant_count)};
  info.variant_count = 77;
  ASSERT_EQ(warpsmith_kernel_describe(kernel, &info), WARPSMITH_OK);
  EXPECT_EQ(info.argument_count, 4U);
  EXPECT_EQ(info.variant_count, 77U);
}

TEST_F(CApi, APlanDescribesEachLaunch) {
  const TestCall call = axpyCall(9, {kDLCPU, 0});
  const Values values = call;
  warpsmith_launch_plan plan{sizeof plan};
  ASSERT_EQ(warpsmith_plan(kernel, values.data(), values.size(), nullptr, &plan), WARPSMITH_OK);
  ASSERT_EQ(plan.launch_count, 1U);
  warpsmith_launch_info launch{sizeof launch};
  ASSERT_EQ(warpsmith_plan_launch(kernel, values.data(), values.size(), nullptr, 0, &launch), WARPSMITH_OK);
  EXPECT_STREQ(launch.entry_point, sampleBundle().code.front()->symbol.c_str());
  EXPECT_STREQ(launch.stage, "");
  EXPECT_GE(launch.grid[0] * static_cast<int64_t>(launch.threads), 9 * 8);
  EXPECT_EQ(warpsmith_plan_launch(kernel, values.data(), values.size(), nullptr, 1, &launch),
            WARPSMITH_INVALID_ARGUMENT);
}

TEST_F(CApi, EachThreadHasItsOwnLastError) {
  EXPECT_EQ(warpsmith_bundle_find_kernel(bundle, "mine", &kernel), WARPSMITH_NOT_FOUND);
  std::jthread([&] { warpsmith_bundle_find_kernel(bundle, "theirs", &kernel); }).join();
  EXPECT_THAT(warpsmith_last_error(), HasSubstr("no kernel \"mine\""));
}

}  // namespace
}  // namespace warpsmith
