// Lets launcher.py run PTX that is in no bundle on the simulator. Each function returns an error, or null.
#include <algorithm>
#include <array>

#include "runtime/simulator/simulator.h"

namespace warpsmith {
namespace {

/// As launcher.py declares it.
struct Launch {
  const char* ptx;
  const char* name;
  void** arguments;
  cu::Dim3 grid;
  uint32_t threads, cluster, sharedBytes;
};

const char* errorOf(cu::Result result) { return result == cu::Result::Success ? nullptr : sim::driver().errorDetail(); }

cu::Result run(const cu::Driver& driver, cu::Library library, const Launch& launch) {
  cu::Kernel kernel = nullptr;
  cu::Function function = nullptr;
  cu::LaunchAttribute cluster{cu::LaunchAttributeId::ClusterDimension, {launch.cluster, 1, 1}};
  const cu::LaunchConfig config{launch.grid, {launch.threads}, launch.sharedBytes, nullptr, &cluster, 1};
  cu::Result result = driver.libraryGetKernel(&kernel, library, launch.name);
  if (result == cu::Result::Success) result = driver.kernelGetFunction(&function, kernel);
  if (result == cu::Result::Success) {
    result = driver.funcSetAttribute(function, cu::FunctionAttribute::MaxDynamicSharedSizeBytes,
                                     static_cast<int32_t>(launch.sharedBytes));
  }
  if (result == cu::Result::Success) result = driver.launchKernelEx(&config, function, launch.arguments, nullptr);
  return result == cu::Result::Success ? driver.streamSynchronize(nullptr) : result;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-identifier-naming): these are C symbols.

const char* launcher_open(int32_t capability, int32_t smCount, uint64_t seed) {
  const sim::DeviceOptions device{capability / 10, capability % 10, smCount};
  sim::setDevices({&device, 1});
  sim::setSeed(seed);
  cu::Context context = nullptr;
  const cu::Result result = sim::driver().devicePrimaryCtxRetain(&context, 0);
  return errorOf(result == cu::Result::Success ? sim::driver().ctxPushCurrent(context) : result);
}

/// The other tests of the process get the strict simulator back.
const char* launcher_close() {
  cu::Context context = nullptr;
  sim::reset();
  sim::driver().ctxPopCurrent(&context);
  return errorOf(sim::driver().devicePrimaryCtxRelease(0));
}

const char* launcher_waive(const char* rule) { return sim::waive(rule) ? nullptr : "the simulator has no such rule"; }
const char* launcher_share(void* address, uint64_t bytes) { return errorOf(sim::registerHostMemory(address, bytes)); }
const char* launcher_unshare(cu::DevicePointer address) { return errorOf(sim::driver().memFree(address)); }

const char* launcher_encode(void* bytes, cu::TensorMapType type, uint32_t rank, void* address, const uint64_t* sizes,
                            const uint64_t* strides, const uint32_t* box, cu::TensorMapSwizzle swizzle) {
  constexpr std::array<uint32_t, 5> kEveryElement = {1, 1, 1, 1, 1};
  cu::TensorMap map{};
  const cu::Result result = sim::driver().tensorMapEncodeTiled(
      &map, type, rank, address, sizes, strides, box, kEveryElement.data(), cu::TensorMapInterleave::None, swizzle,
      cu::TensorMapL2Promotion::None, cu::TensorMapFill::Zero);
  std::ranges::copy(map.opaque, static_cast<uint64_t*>(bytes));
  return errorOf(result);
}

const char* launcher_launch(const Launch* launch) {
  const cu::Driver& driver = sim::driver();
  cu::Library library = nullptr;
  cu::Result result = driver.libraryLoadData(&library, launch->ptx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (result != cu::Result::Success) return errorOf(result);
  result = run(driver, library, *launch);
  driver.libraryUnload(library);
  return errorOf(result);
}

// NOLINTEND(readability-identifier-naming)
}  // extern "C"
#pragma GCC visibility pop

}  // namespace warpsmith
