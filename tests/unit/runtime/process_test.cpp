// What a long-lived server does to the runtime: threads, contexts, failures, and many loads and launches.
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "runtime/commands/device_flag.h"
#include "runtime/core/group.h"
#include "runtime/harness/host_run.h"
#include "tests/unit/runtime/allocations.h"
#include "tests/unit/runtime/fake_gpu.h"

namespace warpsmith {
namespace {

using Process = FakeGpu;

TEST_F(Process, ThreadsShareOneBundleAndLoadItsCodeOnce) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 50;
  for (int round = 0; round < kRounds; ++round) {
    open();
    std::latch start(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        const DLDevice device{kDLCUDA, i % 2};
        start.arrive_and_wait();
        if (i % 4 == 0) EXPECT_OK(kernel().prepare(device));
        for (int rows = 1; rows <= 10; ++rows) EXPECT_OK(kernel().launch(axpyCall(rows, device), {}));
      });
    }
  }
  EXPECT_EQ(launches, kRounds * kThreads * 10);
  EXPECT_EQ(images.size(), kRounds * 2U);
}

TEST_F(Process, ACallUsesTheCurrentContextOnlyOnItsOwnDevice) {
  FakeContext own{0, 50};
  cu::ContextScope scope;
  ASSERT_OK(scope.enter(driver, handleOf(own)));
  EXPECT_OK(kernel().launch(axpyCall(1), {}));
  EXPECT_EQ(liveRetains, 0);
  EXPECT_OK(kernel().launch(axpyCall(1, {kDLCUDA, 1}), {}));
  EXPECT_EQ(liveRetains, 1);
  cu::Context current = nullptr;
  driver.ctxGetCurrent(&current);
  EXPECT_EQ(current, handleOf(own));
}

TEST_F(Process, ANewContextAtAnOldAddressGetsItsOwnCode) {
  EXPECT_OK(kernel().launch(axpyCall(1), {}));
  primaries[0].id = 51;
  EXPECT_OK(kernel().launch(axpyCall(1), {}));
  EXPECT_EQ(images.size(), 2U);
}

TEST_F(Process, AFirstLaunchWorksInsideACapture) {
  capturing = true;
  EXPECT_OK(kernel().launch(axpyCall(1), {}));
  EXPECT_EQ(launches, 1);
}

TEST_F(Process, AMillionPreparedLaunchesNeitherLoadNorAllocate) {
  ASSERT_OK(kernel().prepare({kDLCUDA, 0}));
  images.clear();
  const std::array calls = {axpyCall(1), axpyCall(100)};
  const Kernel& axpy = kernel();
  const int64_t before = threadAllocations().made;
  for (int i = 0; i < 1'000'000; ++i) axpy.launch(calls[i % 2], {}).IgnoreError();
  EXPECT_EQ(threadAllocations().made, before);
  EXPECT_EQ(launches, 1'000'000);
  EXPECT_TRUE(images.empty());
}

TEST_F(Process, TenThousandLoadsAndUnloadsLeaveNothing) {
  const std::string file = fileOf(source);
  const TestCall call = axpyCall(1);
  images.reserve(10'000);
  const int64_t before = threadAllocations().live;
  for (int i = 0; i < 10'000; ++i) {
    Bundle::fromBytes(file, {.cudaDriver = &driver}).value()->kernels()[0].launch(call, {}).IgnoreError();
  }
  EXPECT_EQ(threadAllocations().live, before);
  EXPECT_EQ(launches, 10'000);
}

TEST_F(Process, EachDriverCallMayFailWithoutALeakAndTheNextTrySucceeds) {
  fb::LaunchT& launch = *source.kernels[1]->variants[0]->launches[0];
  launch.shared_bytes = 100'000;
  launch.cluster = 16;
  auto& map = launch.parameters[0]->tensor_map = std::make_unique<fb::TensorMapT>();
  *map = {.element_bytes = 1, .size_exprs = {0}, .box = {16}};
  const HostTensors inputs = {{"x", HostTensor::zeros(fb::DType::F32, {3, 8})}};
  const auto run = [&] { return runOnHostTensors(kernel("twice"), inputs, {kDLCUDA, 0}); };

  open();
  ASSERT_OK(run());
  const int total = calls;
  EXPECT_GT(total, 25);
  int survived = 0;
  for (int failing = 1; failing <= total; ++failing) {
    open();
    EXPECT_EQ(liveLibraries + liveRetains + liveAllocations, 0) << failing;
    calls = 0;
    failingCall = failing;
    const absl::Status status = run().status();
    survived += status.ok() ? 1 : 0;
    if (!status.ok()) EXPECT_FAILS(status, kDriverError, "failed with error 999: made to fail") << failing;
    EXPECT_OK(run()) << failing;
  }
  // The short cut to a known context has the long way to fall back on. A run takes it twice.
  EXPECT_EQ(survived, 2);
}

TEST_F(Process, EachDriverCallOfAGroupMayFailWithoutALeak) {
  fb::KernelT& axpy = *source.kernels[0];
  axpy.collective = std::make_unique<fb::CollectiveT>();
  *axpy.collective = {
      .world = 2, .state_bytes_expr = addConstant(axpy, 256), .staging_bytes_expr = addConstant(axpy, 0)};
  const std::array peers = {std::bit_cast<void*>(uintptr_t{1} << 32), std::bit_cast<void*>(uintptr_t{2} << 32)};
  const GroupOptions options{.device = {kDLCUDA, 0}, .world = 2, .peers = peers.data(), .bytes = 256, .max_tokens = 1};
  const auto run = [&]() -> absl::Status {
    WARPSMITH_TRY(bundle->checkFits(options.device).status());
    WARPSMITH_TRY_ASSIGN(const std::unique_ptr<Group> group, Group::create(std::array{&kernel()}, options));
    legacyWaits = 0;
    absl::Status checked = group->check();
    EXPECT_EQ(legacyWaits, 0);
    return checked;
  };

  open();
  ASSERT_OK(run());
  const int total = calls;
  for (int failing = 1; failing <= total; ++failing) {
    open();
    EXPECT_EQ(liveLibraries + liveRetains, 0) << failing;
    calls = 0;
    failingCall = failing;
    EXPECT_FAILS(run(), kDriverError, "made to fail") << failing;
    EXPECT_OK(run()) << failing;
  }
}

TEST_F(Process, EachHostAllocationMayFailWithoutALeak) {
  const std::string file = fileOf(source);
  const auto attempt = [&] {
    warpsmith_bundle* opened = nullptr;
    const warpsmith_status status = warpsmith_bundle_open_memory(file.data(), file.size(), nullptr, &opened);
    warpsmith_bundle_close(opened);
    return status;
  };
  const int64_t before = threadAllocations().live;
  for (int64_t failing = 1;; ++failing) {
    threadAllocations().failAt = threadAllocations().made + failing;
    const warpsmith_status status = attempt();
    threadAllocations().failAt = 0;
    ASSERT_EQ(threadAllocations().live, before) << failing;
    if (status == WARPSMITH_OK) break;
    ASSERT_EQ(status, WARPSMITH_OUT_OF_MEMORY) << failing;
  }
  EXPECT_STREQ(warpsmith_last_error(), "out of host memory");
}

TEST_F(Process, AChildForkedAfterOpeningCanLaunch) {
  const pid_t child = fork();
  if (child == 0) _exit(kernel().launch(axpyCall(1), {}).ok() && launches == 1 ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(calls, 0);
}

TEST_F(Process, AChosenDeviceKeepsItsContextBetweenRuns) {
  open();
  {
    const absl::StatusOr<RunDevice> device = chooseDevice(*bundle, "cuda:1");
    ASSERT_TRUE(device.ok()) << device.status();
    EXPECT_EQ(liveRetains, 1);
  }
  EXPECT_EQ(liveRetains, 0);
}

}  // namespace
}  // namespace warpsmith
