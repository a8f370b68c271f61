// The runtime against the simulator, which has CUDA's rules for contexts and graphs and really runs the kernels.
#include <thread>

#include "runtime/simulator/simulator.h"
#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {
namespace {

using cu::Result;
using testing::Each;

class Simulated : public testing::Test {
 protected:
  ~Simulated() override {
    bundle.reset();
    EXPECT_EQ(sim::liveObjects(), objectsBefore);
    sim::reset();
  }

  /// Doubles a row in place.
  absl::Status launch(std::array<float, 8>& row, int32_t device = 0, cu::Stream stream = nullptr) const {
    TestCall call({kDLCPU, device});
    call.tensor(std::bit_cast<uintptr_t>(row.data()), {1, 8});
    call.add({});
    call.tensor(std::bit_cast<uintptr_t>(row.data()), {1, 8});
    return bundle->kernels()[0].launch(call, {.stream = stream});
  }

  const cu::Driver& driver = sim::driver();
  uint64_t objectsBefore = sim::liveObjects();
  std::unique_ptr<Bundle> bundle = Bundle::fromBytes(fileOf(sampleBundle())).value();
  std::array<float, 8> ones = {1, 1, 1, 1, 1, 1, 1, 1};
};

TEST_F(Simulated, OneBundleServesUnlikeDevicesFromManyThreads) {
  sim::setDevices({{{8, 9}, {12, 0}, {7, 5}}});
  std::vector rows(4, ones);
  {
    std::vector<std::jthread> threads(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        for (int round = 0; round < 20; ++round) EXPECT_OK(launch(rows[i], i % 2));
      });
    }
  }
  EXPECT_THAT(rows, Each(Each(0x1p20F)));
  EXPECT_FAILS(launch(ones, 2), kUnsupportedDevice, "(sm_75) cannot run");
}

TEST_F(Simulated, ALaterCardMayHaveTooLittleSharedMemory) {
  sim::setDevices({{{8, 0}, {8, 6}}});
  fb::BundleT source = sampleBundle();
  source.kernels[0]->variants[0]->launches[0]->shared_bytes = 131072;
  const std::unique_ptr<Bundle> greedy = Bundle::fromBytes(fileOf(source), {.cudaDriver = &driver}).value();
  EXPECT_OK(greedy->kernels()[0].prepare({kDLCUDA, 0}));
  EXPECT_FAILS(greedy->kernels()[0].prepare({kDLCUDA, 1}), kUnsupportedDevice,
               "it needs 131072 bytes of shared memory, which is more than a block has on PTX simulator (sm_86)");
}

TEST_F(Simulated, ABundleOutlivesTheContextsThatItRanIn) {
  for (int round = 0; round < 3; ++round) {
    cu::Context context = nullptr;
    ASSERT_EQ(driver.ctxCreate(&context, 0, 0), Result::Success);
    EXPECT_OK(launch(ones));
    ASSERT_EQ(driver.ctxDestroy(context), Result::Success);
  }
  EXPECT_OK(launch(ones));
  EXPECT_THAT(ones, Each(16));
}

TEST_F(Simulated, AFirstLaunchIsCapturedAndRunsOnlyOnReplay) {
  cu::PrimaryContext primary(driver);
  cu::ContextScope scope;
  ASSERT_OK(primary.retain(0));
  ASSERT_OK(scope.enter(driver, primary.get()));
  cu::Stream stream = nullptr;
  cu::Graph graph = nullptr;
  cu::GraphExec executable = nullptr;
  ASSERT_EQ(driver.streamCreate(&stream, cu::kStreamNonBlocking), Result::Success);
  ASSERT_EQ(driver.streamBeginCapture(stream, cu::CaptureMode::Global), Result::Success);
  EXPECT_OK(launch(ones, 0, stream));
  ASSERT_EQ(driver.streamEndCapture(stream, &graph), Result::Success);
  ASSERT_EQ(driver.graphInstantiateWithFlags(&executable, graph, 0), Result::Success);
  for (int replay = 0; replay < 3; ++replay) EXPECT_EQ(driver.graphLaunch(executable, stream), Result::Success);
  EXPECT_EQ(driver.streamSynchronize(stream), Result::Success);
  EXPECT_THAT(ones, Each(8));
  driver.graphExecDestroy(executable);
  driver.graphDestroy(graph);
  driver.streamDestroy(stream);
}

TEST_F(Simulated, AKernelThatStraysIsAnErrorAndTheNextOneRuns) {
  fb::BundleT source = sampleBundle();
  source.kernels[0]->variants[0]->launches[0]->threads = 9;
  source.kernels[0]->variants[1]->launches[0]->threads = 9;
  auto good = std::exchange(bundle, Bundle::fromBytes(fileOf(source)).value());
  EXPECT_FAILS(launch(ones), kDriverError, "launch \"axpy\": the simulated kernel failed");
  bundle = std::move(good);
  ones.fill(1);
  EXPECT_OK(launch(ones));
  EXPECT_THAT(ones, Each(2));
}

}  // namespace
}  // namespace warpsmith
