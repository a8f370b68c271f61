// Opening libcuda, and our declarations of it against NVIDIA's header where that is installed.
#include "runtime/driver/libcuda.h"
#include "runtime/driver/symbols.h"
#include "tests/unit/runtime/sample_bundle.h"

#if __has_include(<cudaTypedefs.h>)
#include <cuda.h>
#endif

namespace warpsmith::cu {
namespace {

TEST(Libcuda, AMissingOrWrongLibraryHasItsOwnMessage) {
  EXPECT_FAILS(openDriver("libno-such-driver.so.1"), kNoDriver, "no CUDA driver is installed (libno-such-driver.so.1");
  EXPECT_FAILS(openDriver("libm.so.6"), kNoDriver, "libm.so.6 has no function cu");
}

TEST(Libcuda, EveryMemberHasASymbol) {
  constexpr size_t kSimulatorHooks = 4;
  size_t count = 0;
  forEachSymbol([&](auto, const char*) { ++count; });
  EXPECT_EQ(count, (sizeof(Driver) / sizeof(void*)) - kSimulatorHooks);
}

#ifdef CUDA_VERSION

template <typename Ours>
constexpr bool same(Ours ours, int theirs) {
  return static_cast<int>(ours) == theirs;
}

static_assert(same(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY) &&
              same(Result::NotInitialized, CUDA_ERROR_NOT_INITIALIZED) &&
              same(Result::InvalidImage, CUDA_ERROR_INVALID_IMAGE) &&
              same(Result::NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU) &&
              same(Result::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION));
static_assert(same(DeviceAttribute::MultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) &&
              same(DeviceAttribute::L2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) &&
              same(DeviceAttribute::ComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) &&
              same(DeviceAttribute::ComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) &&
              same(DeviceAttribute::MaxSharedMemoryPerBlockOptin,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(FunctionAttribute::MaxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) &&
              same(FunctionAttribute::NonPortableClusterSizeAllowed,
                   CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED));
static_assert(same(PointerAttribute::DevicePointer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER));
static_assert(same(CaptureMode::Relaxed, CU_STREAM_CAPTURE_MODE_RELAXED) &&
              same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING));
static_assert(same(LaunchAttributeId::ClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) &&
              same(LaunchAttributeId::ProgrammaticStreamSerialization,
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(same(TensorMapType::Uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16) &&
              same(TensorMapType::Uint32, CU_TENSOR_MAP_DATA_TYPE_UINT32) &&
              same(TensorMapSwizzle::Bytes128, CU_TENSOR_MAP_SWIZZLE_128B) &&
              same(TensorMapL2Promotion::Bytes256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B) &&
              same(TensorMapFill::Zero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) && alignof(TensorMap) >= alignof(CUtensorMap));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig) &&
              offsetof(LaunchConfig, sharedBytes) == offsetof(CUlaunchConfig, sharedMemBytes) &&
              offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream) &&
              offsetof(LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));

/// Whether two functions take as many parameters, of the same sizes.
template <typename... Ours, typename... Theirs>
constexpr bool sameParameters(Result (*Driver::* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>) && ...);
}

static_assert(sameParameters(&Driver::launchKernelEx, cuLaunchKernelEx) &&
              sameParameters(&Driver::tensorMapEncodeTiled, cuTensorMapEncodeTiled) &&
              sameParameters(&Driver::libraryLoadData, cuLibraryLoadData) &&
              sameParameters(&Driver::libraryGetKernel, cuLibraryGetKernel) &&
              sameParameters(&Driver::kernelGetFunction, cuKernelGetFunction) &&
              sameParameters(&Driver::funcSetAttribute, cuFuncSetAttribute) &&
              sameParameters(&Driver::ctxGetId, cuCtxGetId) &&
              sameParameters(&Driver::deviceGetName, cuDeviceGetName) &&
              sameParameters(&Driver::deviceGetAttribute, cuDeviceGetAttribute) &&
              sameParameters(&Driver::memcpyDtoHAsync, cuMemcpyDtoHAsync) &&
              sameParameters(&Driver::pointerGetAttribute, cuPointerGetAttribute) &&
              sameParameters(&Driver::memsetD8Async, cuMemsetD8Async) &&
              sameParameters(&Driver::graphInstantiateWithFlags, cuGraphInstantiateWithFlags));

#endif

}  // namespace
}  // namespace warpsmith::cu
