// The C API as tvm-ffi functions, for warpsmith/_native.py alone. Handles cross as integers, and a result with several
// parts is passed to a callback.
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <warpsmith.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/limits.h"

namespace warpsmith {
namespace {

using Anys = std::span<const TVMFFIAny>;

/// Unwinds to `entry`, once the Python exception has been set.
struct Raised {};

/// Without a C++ backtrace, which is slow to make and tells a caller nothing.
[[noreturn]] void raise(std::string_view kind, std::string_view message) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each pointer goes with its size.
  const std::array<TVMFFIByteArray, 3> parts{{{kind.data(), kind.size()}, {message.data(), message.size()}, {"", 0}}};
  TVMFFIObjectHandle error = nullptr;
  if (TVMFFIErrorCreate(&parts[0], &parts[1], &parts[2], &error) != 0) throw std::bad_alloc();
  TVMFFIErrorSetRaised(error);
  TVMFFIObjectDecRef(error);
  throw Raised{};
}

[[noreturn]] void refuse(const std::string& message) { raise("warpsmith.ArgumentError", message); }

void check(warpsmith_status status) {
  switch (status) {
    case WARPSMITH_OK: return;
    case WARPSMITH_INVALID_ARGUMENT: refuse(warpsmith_last_error());
    case WARPSMITH_NOT_FOUND:
    case WARPSMITH_IO_ERROR:
    case WARPSMITH_BAD_BUNDLE:
    case WARPSMITH_NEWER_FORMAT: raise("warpsmith.BundleError", warpsmith_last_error());
    case WARPSMITH_NO_DRIVER: raise("warpsmith.NoGpuError", warpsmith_last_error());
    case WARPSMITH_UNSUPPORTED_DEVICE: raise("warpsmith.WrongGpuError", warpsmith_last_error());
    case WARPSMITH_DRIVER_ERROR: raise("warpsmith.DeviceError", warpsmith_last_error());
    case WARPSMITH_GROUP_FAILED: raise("warpsmith.GroupError", warpsmith_last_error());
    default: raise("warpsmith.Error", warpsmith_last_error());
  }
}

TVMFFIAny toAny(int32_t type, int64_t bits) {
  TVMFFIAny any{};
  any.type_index = type;
  any.v_int64 = bits;
  return any;
}
TVMFFIAny toAny(int64_t value) { return toAny(kTVMFFIInt, value); }
TVMFFIAny toAny(size_t value) { return toAny(static_cast<int64_t>(value)); }
TVMFFIAny toAny(double value) { return toAny(kTVMFFIFloat, std::bit_cast<int64_t>(value)); }
TVMFFIAny toAny(const char* text) {
  return toAny(text != nullptr ? kTVMFFIRawStr : kTVMFFINone, std::bit_cast<int64_t>(text));
}

void report(const TVMFFIAny& callback, std::vector<TVMFFIAny> parts) {
  TVMFFIAny ignored{};
  if (TVMFFIFunctionCall(callback.v_obj, parts.data(), static_cast<int32_t>(parts.size()), &ignored) != 0)
    throw Raised{};
}

template <typename Handle>
Handle* handleOf(const TVMFFIAny& any) {
  if (any.v_int64 == 0) refuse("the bundle has been closed");
  return std::bit_cast<Handle*>(any.v_int64);
}

/// A bare pointer is a DLTensor that Python has built, for a NumPy array that DLPack cannot carry.
const DLTensor* tensorOf(const TVMFFIAny& any) {
  if (any.type_index == kTVMFFITensor) return TVMFFITensorGetDLTensorPtr(any.v_obj);
  const bool isPointer = any.type_index == kTVMFFIDLTensorPtr || any.type_index == kTVMFFIOpaquePtr;
  return isPointer ? static_cast<const DLTensor*>(any.v_ptr) : nullptr;
}

uint32_t countOf(const TVMFFIAny& any, const char* name) {
  if (any.type_index != kTVMFFIInt || any.v_int64 < 0 || any.v_int64 > INT32_MAX) {
    refuse(std::string(name) + " must be a whole number, not below 0");
  }
  return static_cast<uint32_t>(any.v_int64);
}

/// Its workspace arrives as the handle of a group.
bool isCollective(const warpsmith_kernel* kernel) {
  warpsmith_kernel_info info{sizeof info};
  check(warpsmith_kernel_describe(kernel, &info));
  return info.world != 0;
}

/// Parses (kernel, workspace, pdl, variant, stream, sm_limit, arguments...).
class Call {
 public:
  explicit Call(Anys anys) : kernel_(handleOf<const warpsmith_kernel>(anys[0])), count_(anys.size() - 6) {
    for (size_t i = 0; i < count_; ++i) values_[i] = valueOf(anys[6 + i], i);
    if (anys[2].v_int64 == 0) options_.flags |= WARPSMITH_LAUNCH_NO_PDL;
    if (anys[3].type_index != kTVMFFINone) {
      options_.flags |= WARPSMITH_LAUNCH_FORCE_VARIANT;
      options_.variant = countOf(anys[3], "variant");
    }
    if (anys[5].type_index != kTVMFFINone) options_.sm_limit = countOf(anys[5], "sm_limit");
    setStream(anys[4]);
    wantsScratch_ = anys[1].type_index == kTVMFFIBool && anys[4].type_index == kTVMFFINone;
    if (anys[1].type_index == kTVMFFIInt && isCollective(kernel_)) {
      options_.group = handleOf<const warpsmith_group>(anys[1]);
    } else if (anys[1].type_index != kTVMFFINone && anys[1].type_index != kTVMFFIBool) {
      setWorkspace(tensorOf(anys[1]));
    }
  }

  warpsmith_launch_plan plan() const {
    warpsmith_launch_plan plan{sizeof plan};
    check(warpsmith_plan(kernel_, values_.data(), count_, &options_, &plan));
    return plan;
  }

  warpsmith_launch_info plannedLaunch(size_t index) const {
    warpsmith_launch_info info{sizeof info};
    check(warpsmith_plan_launch(kernel_, values_.data(), count_, &options_, index, &info));
    return info;
  }

  void launch() {
    if (wantsScratch_) allocateScratch(plan().workspace_bytes);
    check(warpsmith_launch(kernel_, values_.data(), count_, &options_));
  }

  std::vector<TVMFFIAny> shapeOf(size_t index) const {
    warpsmith_argument_info info{sizeof info};
    check(warpsmith_kernel_argument(kernel_, index, &info));
    std::array<int64_t, kMaxRank> shape{};
    check(warpsmith_infer_shape(kernel_, values_.data(), count_, index, shape.data()));
    std::vector<TVMFFIAny> sizes;
    for (const int64_t size : std::span(shape).first(info.rank)) sizes.push_back(toAny(size));
    return sizes;
  }

 private:
  warpsmith_value valueOf(const TVMFFIAny& any, size_t index) {
    if (const DLTensor* const tensor = tensorOf(any)) {
      device_ = tensor->device;
      return {WARPSMITH_TENSOR, {.tensor = tensor}};
    }
    if (any.type_index == kTVMFFINone) return {};
    if (any.type_index == kTVMFFIFloat) return {WARPSMITH_REAL, {.real = any.v_float64}};
    if (any.type_index == kTVMFFIInt || any.type_index == kTVMFFIBool) {
      return {WARPSMITH_INTEGER, {.integer = any.v_int64}};
    }
    warpsmith_kernel_info kernel{sizeof kernel};
    warpsmith_argument_info argument{sizeof argument};
    check(warpsmith_kernel_describe(kernel_, &kernel));
    check(warpsmith_kernel_argument(kernel_, index, &argument));
    refuse(std::string("launch \"") + kernel.name + "\": " + argument.name + " is neither a tensor nor a number");
  }

  void setStream(const TVMFFIAny& any) {
    if (any.type_index == kTVMFFINone) {
      if (device_.device_type == kDLCUDA) options_.stream = TVMFFIEnvGetStream(kDLCUDA, device_.device_id);
    } else if (any.type_index == kTVMFFIInt || any.type_index == kTVMFFIOpaquePtr) {
      options_.stream = any.v_ptr;
    } else {
      refuse("stream must be a CUDA stream or its handle, such as torch's stream.cuda_stream");
    }
  }

  void setWorkspace(const DLTensor* tensor) {
    if (tensor == nullptr) refuse("workspace must be a tensor");
    if (tensor->device.device_type != device_.device_type || tensor->device.device_id != device_.device_id) {
      refuse("workspace is not on the device of the other tensors");
    }
    int64_t elements = 1;
    for (int32_t axis = tensor->ndim; axis-- > 0; elements *= tensor->shape[axis]) {
      if (tensor->strides != nullptr && tensor->shape[axis] > 1 && tensor->strides[axis] != elements) {
        refuse("workspace must be contiguous");
      }
    }
    options_.workspace = static_cast<char*>(tensor->data) + tensor->byte_offset;
    options_.workspace_bytes = elements * tensor->dtype.bits * tensor->dtype.lanes / 8;
  }

  /// Memory from the tensors' own framework may be freed at once, since it is reused only in stream order.
  void allocateScratch(size_t bytes) {
    if (bytes == 0) return;
    if (device_.device_type == kDLCPU) {
      hostScratch_.assign(bytes, 0xFF);
      options_.workspace = hostScratch_.data();
      options_.workspace_bytes = bytes;
    } else if (TVMFFIEnvGetDLPackManagedTensorAllocator() != nullptr) {
      auto size = static_cast<int64_t>(bytes);
      DLTensor prototype{nullptr, device_, 1, {kDLUInt, 8, 1}, &size};
      TVMFFIObjectHandle tensor = nullptr;
      if (TVMFFIEnvTensorAlloc(&prototype, &tensor) != 0) throw Raised{};
      deviceScratch_.reset(tensor);
      setWorkspace(TVMFFITensorGetDLTensorPtr(tensor));
    }
  }

  const warpsmith_kernel* kernel_;
  size_t count_;
  std::array<warpsmith_value, kMaxArguments> values_;
  warpsmith_launch_options options_{sizeof options_};
  DLDevice device_{kDLCPU, 0};
  bool wantsScratch_ = false;
  std::vector<uint8_t> hostScratch_;
  std::unique_ptr<void, decltype(&TVMFFIObjectDecRef)> deviceScratch_{nullptr, TVMFFIObjectDecRef};
};

/// Python passes bytes with a zero at their end.
const char* textOf(const TVMFFIAny& any) {
  switch (any.type_index) {
    case kTVMFFISmallBytes: return any.v_bytes;
    case kTVMFFIByteArrayPtr: return static_cast<const TVMFFIByteArray*>(any.v_ptr)->data;
    case kTVMFFIBytes: return TVMFFIBytesGetByteArrayPtr(any.v_obj)->data;
    default: return nullptr;
  }
}

/// (path, ptx_only, simulated_arch) -> bundle
TVMFFIAny open(Anys anys) {
  const warpsmith_open_options options{sizeof options, anys[1].v_int64 != 0 ? WARPSMITH_OPEN_PTX_ONLY : 0U,
                                       textOf(anys[2])};
  warpsmith_bundle* bundle = nullptr;
  check(warpsmith_bundle_open(textOf(anys[0]), &options, &bundle));
  return toAny(std::bit_cast<int64_t>(bundle));
}

/// (bundle)
TVMFFIAny close(Anys anys) {
  warpsmith_bundle_close(handleOf<warpsmith_bundle>(anys[0]));
  return {};
}

/// (bundle, on_kernel)
TVMFFIAny kernels(Anys anys) {
  const auto* const bundle = handleOf<warpsmith_bundle>(anys[0]);
  for (size_t i = 0; i < warpsmith_bundle_kernel_count(bundle); ++i) {
    const warpsmith_kernel* kernel = nullptr;
    warpsmith_kernel_info info{sizeof info};
    check(warpsmith_bundle_kernel_at(bundle, i, &kernel));
    check(warpsmith_kernel_describe(kernel, &info));
    report(anys[1],
           {toAny(std::bit_cast<int64_t>(kernel)), toAny(info.name), toAny(info.spec), toAny(info.may_need_workspace)});
  }
  return {};
}

/// (kernel, on_argument, on_variant) -> world
TVMFFIAny describe(Anys anys) {
  const auto* const kernel = handleOf<const warpsmith_kernel>(anys[0]);
  warpsmith_kernel_info info{sizeof info};
  check(warpsmith_kernel_describe(kernel, &info));
  for (size_t i = 0; i < info.argument_count; ++i) {
    warpsmith_argument_info argument{sizeof argument};
    check(warpsmith_kernel_argument(kernel, i, &argument));
    std::vector parts = {toAny(argument.name), toAny(int64_t{argument.role}), toAny(argument.dtype),
                         toAny(int64_t{argument.optional}), toAny(argument.default_value)};
    for (const char* axis : std::span(argument.shape, argument.rank)) parts.push_back(toAny(axis));
    report(anys[1], parts);
  }
  for (size_t i = 0; i < info.variant_count; ++i) {
    warpsmith_variant_info variant{sizeof variant};
    check(warpsmith_kernel_variant(kernel, i, &variant));
    report(anys[2], {toAny(i), toAny(variant.name), toAny(variant.arch), toAny(variant.launch_count)});
  }
  return toAny(info.world);
}

/// (kernel, device type, device index)
TVMFFIAny prepare(Anys anys) {
  const DLDevice device{static_cast<DLDeviceType>(anys[1].v_int64), static_cast<int32_t>(anys[2].v_int64)};
  check(warpsmith_prepare(handleOf<const warpsmith_kernel>(anys[0]), device));
  return {};
}

/// (call...)
TVMFFIAny launch(Anys anys) {
  Call(anys).launch();
  return {};
}

/// (on_plan, call...). The variant and the workspace's size are followed by the fields of each launch.
TVMFFIAny plan(Anys anys) {
  const Call call(anys.subspan(1));
  const warpsmith_launch_plan planned = call.plan();
  std::vector parts = {toAny(planned.variant), toAny(planned.workspace_bytes)};
  for (size_t i = 0; i < planned.launch_count; ++i) {
    const warpsmith_launch_info launch = call.plannedLaunch(i);
    parts.insert(parts.end(), {toAny(launch.entry_point), toAny(launch.stage), toAny(launch.stage_variant),
                               toAny(launch.grid[0]), toAny(launch.grid[1]), toAny(launch.grid[2]),
                               toAny(launch.threads), toAny(launch.cluster), toAny(launch.shared_bytes)});
  }
  report(anys[0], parts);
  return {};
}

/// (on_shape, argument index, call...)
TVMFFIAny shape(Anys anys) {
  report(anys[0], Call(anys.subspan(2)).shapeOf(anys[1].v_int64));
  return {};
}

int64_t integerOf(const TVMFFIAny& any) {
  if (any.type_index != kTVMFFIInt) refuse("a workspace's rank, sizes and addresses must be integers");
  return any.v_int64;
}

std::vector<const warpsmith_kernel*> kernelsOf(Anys anys) {
  std::vector<const warpsmith_kernel*> all;
  for (const TVMFFIAny& any : anys) all.push_back(handleOf<const warpsmith_kernel>(any));
  return all;
}

/// (max_tokens, kernels...) -> bytes
TVMFFIAny groupBytes(Anys anys) {
  size_t bytes = 0;
  check(
      warpsmith_group_workspace_bytes(kernelsOf(anys.subspan(1)).data(), anys.size() - 1, integerOf(anys[0]), &bytes));
  return toAny(bytes);
}

/// (device type, device index, rank, multicast, bytes, max_tokens, timeout_ms, sm_limit, world, peers..., kernels...)
TVMFFIAny groupCreate(Anys anys) {
  std::vector<void*> peers;
  for (const TVMFFIAny& any : anys.subspan(9, anys[8].v_int64)) peers.push_back(std::bit_cast<void*>(integerOf(any)));
  const warpsmith_group_options options{
      .struct_size = sizeof options,
      .device = {static_cast<DLDeviceType>(anys[0].v_int64), static_cast<int32_t>(anys[1].v_int64)},
      .rank = static_cast<int32_t>(std::clamp<int64_t>(integerOf(anys[2]), INT32_MIN, INT32_MAX)),
      .world = static_cast<int32_t>(peers.size()),
      .peers = peers.data(),
      .multicast = std::bit_cast<void*>(integerOf(anys[3])),
      .bytes = static_cast<size_t>(integerOf(anys[4])),
      .max_tokens = integerOf(anys[5]),
      .timeout_ms = countOf(anys[6], "timeout"),
      .sm_limit = countOf(anys[7], "sm_limit")};
  const std::vector<const warpsmith_kernel*> served = kernelsOf(anys.subspan(9 + peers.size()));
  warpsmith_group* group = nullptr;
  check(warpsmith_group_create(served.data(), served.size(), &options, &group));
  return toAny(std::bit_cast<int64_t>(group));
}

/// Each takes (group).
TVMFFIAny groupCheck(Anys anys) {
  check(warpsmith_group_check(handleOf<warpsmith_group>(anys[0])));
  return {};
}

TVMFFIAny groupReset(Anys anys) {
  check(warpsmith_group_reset(handleOf<warpsmith_group>(anys[0])));
  return {};
}

TVMFFIAny groupDestroy(Anys anys) {
  warpsmith_group_destroy(handleOf<warpsmith_group>(anys[0]));
  return {};
}

TVMFFIAny version(Anys anys) {
  report(anys[0], {toAny(warpsmith_version())});
  return {};
}

int entry(TVMFFIAny (*function)(Anys), Anys anys, TVMFFIAny* result) noexcept {
  try {
    *result = function(anys);
    return 0;
  } catch (const Raised&) {
    return -1;
  } catch (const std::exception&) {
    TVMFFIErrorSetRaisedFromCStr("MemoryError", "out of host memory");
    return -1;
  }
}

}  // namespace

#define WARPSMITH_EXPORT(name)                                                                                    \
  extern "C" WARPSMITH_API int __tvm_ffi_##name(void*, const TVMFFIAny* anys, int32_t count, TVMFFIAny* result) { \
    return entry(name, Anys(anys, count), result);                                                                \
  }

WARPSMITH_EXPORT(open)
WARPSMITH_EXPORT(close)
WARPSMITH_EXPORT(kernels)
WARPSMITH_EXPORT(describe)
WARPSMITH_EXPORT(prepare)
WARPSMITH_EXPORT(launch)
WARPSMITH_EXPORT(plan)
WARPSMITH_EXPORT(shape)
WARPSMITH_EXPORT(groupBytes)
WARPSMITH_EXPORT(groupCreate)
WARPSMITH_EXPORT(groupCheck)
WARPSMITH_EXPORT(groupReset)
WARPSMITH_EXPORT(groupDestroy)
WARPSMITH_EXPORT(version)

}  // namespace warpsmith
