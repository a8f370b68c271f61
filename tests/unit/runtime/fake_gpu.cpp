#include "tests/unit/runtime/fake_gpu.h"

#include <cstring>

#include "absl/strings/str_join.h"

namespace warpsmith {
namespace {

using cu::Result;

FakeGpu* gpu = nullptr;
thread_local std::array<cu::Context, 8> contextStack;
thread_local size_t contextDepth = 0;
thread_local cu::CaptureMode captureMode = cu::CaptureMode::Global;

FakeContext* currentContext() {
  return contextDepth != 0 ? reinterpret_cast<FakeContext*>(contextStack[contextDepth - 1]) : nullptr;
}

template <typename Effect>
Result fallible(const Effect& effect) {
  if (++gpu->calls == gpu->failingCall) return Result::Unknown;
  effect();
  return Result::Success;
}

template <typename Effect>
Result inContext(const Effect& effect) {
  return currentContext() != nullptr ? fallible(effect) : Result::InvalidContext;
}

Result waitFor(cu::Stream stream) {
  return inContext([&] { gpu->legacyWaits += stream == nullptr ? 1 : 0; });
}

Result release(std::atomic<int>& live) { return --live >= 0 ? Result::Success : Result::InvalidHandle; }

void addDevices(cu::Driver& driver) {
  driver.driverGetVersion = [](int32_t* version) { return fallible([&] { *version = gpu->cudaVersion; }); };
  driver.getErrorString = [](Result, const char** text) {
    *text = "made to fail";
    return Result::Success;
  };
  driver.deviceGetCount = [](int32_t* count) { return fallible([&] { *count = 2; }); };
  driver.deviceGet = [](cu::Device* device, int32_t ordinal) { return fallible([&] { *device = ordinal; }); };
  driver.deviceGetName = [](char* name, int32_t size, cu::Device) {
    return fallible([&] { std::strncpy(name, "Fake GPU", size); });
  };
  driver.deviceGetAttribute = [](int32_t* value, cu::DeviceAttribute attribute, cu::Device) {
    return fallible([&] {
      *value = 132;
      if (attribute == cu::DeviceAttribute::ComputeCapabilityMajor) *value = gpu->capability / 10;
      if (attribute == cu::DeviceAttribute::ComputeCapabilityMinor) *value = gpu->capability % 10;
    });
  };
}

void addContexts(cu::Driver& driver) {
  driver.devicePrimaryCtxRetain = [](cu::Context* context, cu::Device device) {
    return fallible([&] {
      *context = FakeGpu::handleOf(gpu->primaries.at(device));
      ++gpu->liveRetains;
    });
  };
  driver.devicePrimaryCtxRelease = [](cu::Device) { return release(gpu->liveRetains); };
  driver.ctxGetCurrent = [](cu::Context* context) {
    return fallible([&] { *context = reinterpret_cast<cu::Context>(currentContext()); });
  };
  driver.ctxPushCurrent = [](cu::Context context) {
    return fallible([&] { contextStack.at(contextDepth++) = context; });
  };
  driver.ctxPopCurrent = [](cu::Context* context) {
    *context = contextStack.at(--contextDepth);
    return Result::Success;
  };
  driver.ctxGetDevice = [](cu::Device* device) { return inContext([&] { *device = currentContext()->device; }); };
  driver.ctxGetId = [](cu::Context context, uint64_t* id) {
    if (context == nullptr) return inContext([&] { *id = currentContext()->id; });
    return fallible([&] { *id = reinterpret_cast<FakeContext*>(context)->id; });
  };
  driver.threadExchangeStreamCaptureMode = [](cu::CaptureMode* mode) {
    std::swap(*mode, captureMode);
    return Result::Success;
  };
}

void addCode(cu::Driver& driver) {
  driver.libraryLoadData = [](cu::Library* library, const void* image, int32_t*, void**, uint32_t, int32_t*, void**,
                              uint32_t) {
    if (gpu->capturing && captureMode != cu::CaptureMode::Relaxed) return Result::StreamCaptureUnsupported;
    const bool isCubin = *static_cast<const char*>(image) == '\x7f';
    const std::scoped_lock lock(gpu->recording);
    gpu->images.emplace_back(isCubin ? "cubin" : "ptx");
    if (isCubin && gpu->cubinResult != Result::Success) return gpu->cubinResult;
    return fallible([&] {
      *library = reinterpret_cast<cu::Library>(gpu);
      ++gpu->liveLibraries;
    });
  };
  driver.libraryUnload = [](cu::Library) { return release(gpu->liveLibraries); };
  driver.libraryGetKernel = [](cu::Kernel*, cu::Library, const char*) { return fallible([] {}); };
  // A function is the id of its context, so that a launch in another one shows.
  driver.kernelGetFunction = [](cu::Function* function, cu::Kernel) {
    return inContext([&] { *function = std::bit_cast<cu::Function>(currentContext()->id); });
  };
  driver.funcSetAttribute = [](cu::Function, cu::FunctionAttribute attribute, int32_t value) {
    const std::scoped_lock lock(gpu->recording);
    return fallible([&] { gpu->attributes[attribute] = value; });
  };
}

void addLaunches(cu::Driver& driver) {
  driver.launchKernelEx = [](const cu::LaunchConfig* config, cu::Function function, void** parameters, void**) {
    if (currentContext() == nullptr || std::bit_cast<uint64_t>(function) != currentContext()->id) {
      return Result::InvalidHandle;
    }
    return fallible([&] {
      ++gpu->launches;
      if (gpu->onLaunch) gpu->onLaunch(*config, parameters);
    });
  };
  driver.tensorMapEncodeTiled = [](cu::TensorMap* map, cu::TensorMapType type, uint32_t rank, void* address,
                                   const uint64_t* sizes, const uint64_t* strides, const uint32_t* box, const uint32_t*,
                                   cu::TensorMapInterleave, cu::TensorMapSwizzle swizzle,
                                   cu::TensorMapL2Promotion promotion, cu::TensorMapFill) {
    return fallible([&] {
      map->opaque[0] = std::bit_cast<uint64_t>(address);
      map->opaque[1] = UINT64_MAX;
      gpu->tensorMap =
          absl::StrCat("type ", static_cast<int>(type), " sizes ", absl::StrJoin(sizes, sizes + rank, "x"), " strides ",
                       absl::StrJoin(strides, strides + rank - 1, "x"), " box ", absl::StrJoin(box, box + rank, "x"),
                       " swizzle ", static_cast<int>(swizzle), " promotion ", static_cast<int>(promotion));
    });
  };
  driver.memAlloc = [](cu::DevicePointer* address, size_t) {
    return inContext([&] { *address = static_cast<uint64_t>(++gpu->liveAllocations) << 20; });
  };
  driver.memFree = [](cu::DevicePointer) { return release(gpu->liveAllocations); };
  driver.memcpyHtoD = [](cu::DevicePointer, const void*, size_t) { return inContext([] {}); };
  driver.memsetD8Async = [](cu::DevicePointer, uint8_t, size_t, cu::Stream) { return inContext([] {}); };
  driver.pointerGetAttribute = [](void*, cu::PointerAttribute, cu::DevicePointer) { return inContext([] {}); };
}

/// A stream is its flags, so the legacy stream and those that wait for it are null.
void addStreams(cu::Driver& driver) {
  driver.streamCreate = [](cu::Stream* stream, uint32_t flags) {
    return inContext([&] {
      *stream = std::bit_cast<cu::Stream>(uintptr_t{flags});
      ++gpu->liveAllocations;
    });
  };
  driver.streamDestroy = [](cu::Stream) { return release(gpu->liveAllocations); };
  driver.streamSynchronize = [](cu::Stream stream) { return waitFor(stream); };
  driver.memcpyDtoH = [](void*, cu::DevicePointer, size_t) { return waitFor(nullptr); };
  driver.memcpyDtoHAsync = [](void*, cu::DevicePointer, size_t, cu::Stream stream) { return waitFor(stream); };
}

}  // namespace

FakeGpu::FakeGpu() {
  gpu = this;
  addDevices(driver);
  addContexts(driver);
  addCode(driver);
  addLaunches(driver);
  addStreams(driver);
  open();
}

FakeGpu::~FakeGpu() {
  bundle.reset();
  EXPECT_EQ(liveLibraries, 0);
  EXPECT_EQ(liveRetains, 0);
  EXPECT_EQ(liveAllocations, 0);
  EXPECT_EQ(contextDepth, 0U);
  EXPECT_EQ(captureMode, cu::CaptureMode::Global);
}

void FakeGpu::open(BundleOptions options) {
  options.cudaDriver = &driver;
  bundle = Bundle::fromBytes(fileOf(source), options).value();
}

}  // namespace warpsmith
