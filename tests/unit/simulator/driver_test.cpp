#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

using cu::Result;

class DriverTable : public SimulatorTest {
 protected:
  const cu::Driver& driver = device.driver;
};

TEST_F(DriverTable, HasEveryEntry) {
  std::vector<uintptr_t> entries(sizeof driver / sizeof(uintptr_t));
  std::memcpy(entries.data(), &driver, sizeof driver);
  EXPECT_THAT(entries, Each(testing::Ne(0)));
}

TEST_F(DriverTable, AGraphRunsOnlyWhenItIsLaunched) {
  const Job job{.ptx = kernelWith("red.global.add.u32 [%out], 1;"), .out = device.zeros(4), .stream = device.stream()};
  cu::Graph graph = nullptr;
  cu::GraphExec executable = nullptr;
  ASSERT_EQ(driver.streamBeginCapture(job.stream, cu::CaptureMode::Global), Result::Success);
  EXPECT_EQ(device.launch(job) + device.launch(job), "");
  ASSERT_EQ(driver.streamEndCapture(job.stream, &graph), Result::Success);
  ASSERT_EQ(driver.graphInstantiateWithFlags(&executable, graph, 0), Result::Success);
  EXPECT_EQ(driver.graphDestroy(graph), Result::Success);
  EXPECT_THAT(device.words(job.out, 1), ElementsAre(0));
  for (int replay = 0; replay < 3; ++replay) EXPECT_EQ(driver.graphLaunch(executable, job.stream), Result::Success);
  EXPECT_THAT(device.words(job.out, 1), ElementsAre(192));
  EXPECT_EQ(driver.graphExecDestroy(executable), Result::Success);
  EXPECT_EQ(driver.graphLaunch(executable, job.stream), Result::InvalidHandle);
}

TEST_F(DriverTable, AnAllocationSpoilsACapture) {
  const cu::Stream stream = device.stream();
  cu::DevicePointer address = 0;
  cu::Graph graph = nullptr;
  ASSERT_EQ(driver.streamBeginCapture(stream, cu::CaptureMode::Global), Result::Success);
  EXPECT_EQ(driver.memAlloc(&address, 4), Result::StreamCaptureUnsupported);
  EXPECT_EQ(driver.streamEndCapture(stream, &graph), Result::StreamCaptureInvalidated);
}

TEST_F(DriverTable, FailsTheCallThatATestChooses) {
  const uint64_t before = liveObjects();
  injectFailure("memAlloc", Result::OutOfMemory, 1);
  cu::DevicePointer address = 0;
  device.allocate(1);
  EXPECT_EQ(driver.memAlloc(&address, 1), Result::OutOfMemory);
  device.allocate(1);
  EXPECT_EQ(callCount("memAlloc"), 3);
  EXPECT_EQ(liveObjects(), before + 2);
}

TEST_F(DriverTable, ChecksALaunchsShape) {
  const std::string ptx = kernelWith("");
  EXPECT_THAT(device.run({ptx, 1025}), HasSubstr("the block (1025, 1, 1) is empty or too large"));
  EXPECT_THAT(device.run({ptx, 32, 0}), HasSubstr("the grid (0, 1, 1)"));
  EXPECT_THAT(device.run({ptx, 32, 3, 2}), HasSubstr("does not divide the grid"));
  EXPECT_THAT(device.run({ptx, 32, 16, 16}), HasSubstr("the cluster (16, 1, 1)"));
  EXPECT_THAT(device.run({mutated(ptx, "arg) {", "arg) .reqntid 64 {")}), HasSubstr(".reqntid is (64, 1, 1)"));
  EXPECT_EQ(device.run({.ptx = kernelWith("", "sm_120a"), .sharedBytes = 101376}), "");
  EXPECT_THROW(device.run({.ptx = kernelWith("", "sm_120a"), .sharedBytes = 101377}), std::runtime_error);
}

TEST_F(DriverTable, DevicesHaveTheirOwnContextsAndArchitectures) {
  setDevices({{{9, 0}, {8, 9, 3}}});
  cu::Library library = nullptr;
  cu::Kernel kernel = nullptr;
  cu::Function function = nullptr;
  ASSERT_EQ(driver.libraryLoadData(&library, kernelWith("").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            Result::Success);
  EXPECT_EQ(driver.libraryGetKernel(&kernel, library, "other"), Result::NotFound);
  ASSERT_EQ(driver.libraryGetKernel(&kernel, library, "k"), Result::Success);
  ASSERT_EQ(driver.kernelGetFunction(&function, kernel), Result::Success);

  cu::Context context = nullptr;
  ASSERT_EQ(driver.ctxCreate(&context, 0, 1), Result::Success);
  const cu::LaunchConfig config;
  EXPECT_EQ(driver.launchKernelEx(&config, function, nullptr, nullptr), Result::InvalidHandle);
  EXPECT_EQ(driver.kernelGetFunction(&function, kernel), Result::NoBinaryForGpu);
  EXPECT_THAT(valuesOf("mov.u32 %r1, %nsmid;", 1, "sm_80"), ElementsAre(3));
  EXPECT_EQ(driver.ctxDestroy(context), Result::Success);
  EXPECT_EQ(driver.ctxPushCurrent(context), Result::InvalidContext);
  EXPECT_EQ(driver.libraryUnload(library), Result::Success);
}

TEST_F(DriverTable, ChecksTensorMapsAsCudaDoes) {
  const auto expectRefused = [&](cu::DevicePointer address, uint64_t size, uint64_t stride, uint32_t box,
                                 const char* message) {
    EXPECT_THAT(
        [&] {
          device.tensorMap(address, cu::TensorMapType::Uint16, {size, 4}, {stride}, {box, 4},
                           cu::TensorMapSwizzle::Bytes64);
        },
        testing::ThrowsMessage<std::runtime_error>(HasSubstr(message)));
  };
  expectRefused(1032, 64, 128, 32, "not aligned to 16 bytes");
  expectRefused(1024, 0, 128, 32, "size 0 is 0");
  expectRefused(1024, 64, 136, 32, "stride 0 is 136");
  expectRefused(1024, 64, 128, 257, "box size 0 is 257");
  expectRefused(1024, 64, 128, 12, "24 bytes, not a multiple of 16");
  expectRefused(1024, 64, 128, 64, "more than the swizzle's 64");
}

}  // namespace
}  // namespace warpsmith::sim::test
