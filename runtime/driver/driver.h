// The part of the CUDA driver API that we use, as a table that libcuda and the simulator both fill.
// Every type and number here has the layout and value of its namesake in cuda.h, which the build does not need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"

namespace warpsmith::cu {

/// CUresult. A driver may return values that are not listed.
enum class Result : int32_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  Deinitialized = 4,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  ContextIsDestroyed = 709,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
  StreamCaptureUnsupported = 900,
  StreamCaptureInvalidated = 901,
  Unknown = 999,
};

// Handles are opaque: an implementation casts its own objects to them.
using Context = struct OpaqueContext*;
using Library = struct OpaqueLibrary*;
using Kernel = struct OpaqueKernel*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using Device = int32_t;
using DevicePointer = uint64_t;

enum class DeviceAttribute : int32_t {
  MultiprocessorCount = 16,
  L2CacheSize = 38,
  /// The simulator reports 0.0 unless a test says otherwise, which means that it runs every architecture.
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
  MaxSharedMemoryPerBlockOptin = 97,
};

enum class FunctionAttribute : int32_t { MaxDynamicSharedSizeBytes = 8, NonPortableClusterSizeAllowed = 14 };
/// DevicePointer fails for memory that the kernels of the current context cannot reach.
enum class PointerAttribute : int32_t { DevicePointer = 3 };
enum class CaptureMode : int32_t { Global = 0, ThreadLocal = 1, Relaxed = 2 };
enum class LaunchAttributeId : int32_t { ClusterDimension = 4, ProgrammaticStreamSerialization = 6 };

inline constexpr uint32_t kStreamNonBlocking = 1;

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;
};

struct LaunchAttribute {
  LaunchAttributeId id;
  /// The cluster's x, y and z, or 1 in the first word to allow a programmatic dependent launch.
  alignas(8) uint32_t value[16];
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t sharedBytes = 0;
  Stream stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  uint32_t attributeCount = 0;
};

struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

enum class TensorMapType : int32_t { Uint8 = 0, Uint16 = 1, Uint32 = 2 };
enum class TensorMapInterleave : int32_t { None = 0 };
enum class TensorMapSwizzle : int32_t { None = 0, Bytes32 = 1, Bytes64 = 2, Bytes128 = 3 };
enum class TensorMapL2Promotion : int32_t { None = 0, Bytes64 = 1, Bytes128 = 2, Bytes256 = 3 };
enum class TensorMapFill : int32_t { Zero = 0 };

/// Host memory that a simulated launch may touch, from a tensor's first byte to its last.
struct HostRange {
  uint64_t address;
  uint64_t bytes;
  bool writable;
  /// The argument's name, for messages.
  const char* name;
};

using VisitRange = absl::FunctionRef<void(const HostRange&)>;
using ListRanges = absl::FunctionRef<void(VisitRange)>;

/// See runtime/simulator/simulator.h.
struct SimulatorCalls {
  void (*setSeed)(uint64_t seed);
  Result (*createMulticast)(DevicePointer* address, std::span<const DevicePointer> members, uint64_t bytes);
};

/// Each member is the CUDA function of that name: `ctxGetId` is cuCtxGetId. All may be called from any thread.
struct Driver {
  Result (*init)(uint32_t flags);
  Result (*driverGetVersion)(int32_t* version);
  Result (*getErrorString)(Result error, const char** text);

  Result (*deviceGetCount)(int32_t* count);
  Result (*deviceGet)(Device* device, int32_t ordinal);
  Result (*deviceGetName)(char* name, int32_t capacity, Device device);
  Result (*deviceGetAttribute)(int32_t* value, DeviceAttribute attribute, Device device);
  Result (*devicePrimaryCtxRetain)(Context* context, Device device);
  Result (*devicePrimaryCtxRelease)(Device device);

  Result (*ctxCreate)(Context* context, uint32_t flags, Device device);
  Result (*ctxDestroy)(Context context);
  Result (*ctxGetCurrent)(Context* context);
  Result (*ctxPushCurrent)(Context context);
  Result (*ctxPopCurrent)(Context* context);
  Result (*ctxGetDevice)(Device* device);
  /// Unique for the life of the process, unlike the handle.
  Result (*ctxGetId)(Context context, uint64_t* id);

  /// `image` is a cubin, or PTX ending in a zero byte. A library belongs to no context. We pass no options.
  Result (*libraryLoadData)(Library* library, const void* image, int32_t* jitOptions, void** jitValues,
                            uint32_t jitCount, int32_t* options, void** values, uint32_t count);
  Result (*libraryUnload)(Library library);
  Result (*libraryGetKernel)(Kernel* kernel, Library library, const char* symbol);
  /// Loads the kernel into the current context.
  Result (*kernelGetFunction)(Function* function, Kernel kernel);
  Result (*funcSetAttribute)(Function function, FunctionAttribute attribute, int32_t value);

  /// Copies the parameters before it returns. `extra` is always null.
  Result (*launchKernelEx)(const LaunchConfig* config, Function function, void** parameters, void** extra);
  Result (*tensorMapEncodeTiled)(TensorMap* map, TensorMapType type, uint32_t rank, void* address,
                                 const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                 const uint32_t* elementStrides, TensorMapInterleave interleave,
                                 TensorMapSwizzle swizzle, TensorMapL2Promotion promotion, TensorMapFill fill);

  /// A simulated device address is a host address.
  Result (*memAlloc)(DevicePointer* address, size_t bytes);
  Result (*memFree)(DevicePointer address);
  Result (*memcpyHtoD)(DevicePointer to, const void* from, size_t bytes);
  Result (*memcpyDtoH)(void* to, DevicePointer from, size_t bytes);
  Result (*memcpyDtoHAsync)(void* to, DevicePointer from, size_t bytes, Stream stream);
  Result (*pointerGetAttribute)(void* value, PointerAttribute attribute, DevicePointer address);
  Result (*memsetD8Async)(DevicePointer to, uint8_t value, size_t bytes, Stream stream);

  Result (*streamCreate)(Stream* stream, uint32_t flags);
  Result (*streamDestroy)(Stream stream);
  /// The simulator may put off a launch until here, so that launches on several streams run together.
  Result (*streamSynchronize)(Stream stream);

  Result (*eventCreate)(Event* event, uint32_t flags);
  Result (*eventDestroy)(Event event);
  Result (*eventRecord)(Event event, Stream stream);
  Result (*eventSynchronize)(Event event);
  Result (*eventElapsedTime)(float* milliseconds, Event start, Event end);

  Result (*threadExchangeStreamCaptureMode)(CaptureMode* mode);
  Result (*streamBeginCapture)(Stream stream, CaptureMode mode);
  Result (*streamEndCapture)(Stream stream, Graph* graph);
  Result (*graphInstantiateWithFlags)(GraphExec* executable, Graph graph, uint64_t flags);
  Result (*graphLaunch)(GraphExec executable, Stream stream);
  Result (*graphExecDestroy)(GraphExec executable);
  Result (*graphDestroy)(Graph graph);

  // The rest is not CUDA's. Its table keeps these defaults, so a launch need not ask which driver it has.

  /// The simulator calls `listRanges` to learn what this thread's next launch may touch. It copies the names.
  void (*beforeLaunch)(ListRanges listRanges) = [](ListRanges) {};
  /// The simulator runs a call on the null stream here, since its caller reads its host tensors next.
  Result (*afterCall)(Stream stream) = [](Stream) { return Result::Success; };
  /// Explains this thread's latest failure, such as the PTX line and address of a fault.
  const char* (*errorDetail)() = [] { return ""; };
  /// Null in CUDA's table.
  const SimulatorCalls* simulator = nullptr;
};

}  // namespace warpsmith::cu

/// What the runtime looks up in the simulator's library. Null unless its own table has that size. It reads PTX only.
extern "C" [[gnu::visibility("default")]] const warpsmith::cu::Driver* warpsmith_simulator_driver(size_t tableBytes);
