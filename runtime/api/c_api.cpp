// The C API over runtime/core. It checks pointers and struct sizes, and lets no exception out.
#include <cstring>

#include "runtime/api/guarded.h"
#include "runtime/core/bundle.h"
#include "runtime/core/group.h"
#include "runtime/core/printable.h"
#include "runtime/core/stored.h"
#include "runtime/include/warpsmith.h"

namespace warpsmith {
namespace {

thread_local std::string lastMessage;
thread_local const char* lastError = "";

warpsmith_status toC(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument: return WARPSMITH_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound: return WARPSMITH_NOT_FOUND;
    case absl::StatusCode::kResourceExhausted: return WARPSMITH_OUT_OF_MEMORY;
    case kIoError: return WARPSMITH_IO_ERROR;
    case kBadBundle: return WARPSMITH_BAD_BUNDLE;
    case kNewerFormat: return WARPSMITH_NEWER_FORMAT;
    case kNoDriver: return WARPSMITH_NO_DRIVER;
    case kUnsupportedDevice: return WARPSMITH_UNSUPPORTED_DEVICE;
    case kDriverError: return WARPSMITH_DRIVER_ERROR;
    case kGroupFailed: return WARPSMITH_GROUP_FAILED;
    default: return WARPSMITH_INTERNAL_ERROR;
  }
}

absl::Status notNull(const void* pointer, const char* name) {
  return pointer != nullptr ? absl::OkStatus() : invalidArgument(name, " is null");
}

absl::Status checkIndex(size_t index, size_t count, const char* what) {
  return index < count ? absl::OkStatus() : invalidArgument("there is no ", what, " ", index, " among ", count);
}

template <typename Struct>
absl::Status checkStructSize(const Struct& given) {
  constexpr size_t kImplausible = 4096;
  if (given.struct_size > sizeof(size_t) && given.struct_size < kImplausible) return absl::OkStatus();
  return invalidArgument("struct_size is ", given.struct_size, "; set it to the struct's sizeof");
}

/// Fields that an older caller lacks are zero. A newer caller must not have set any that we lack.
template <typename Struct>
absl::Status readOptions(const Struct* given, Struct& options) {
  if (given == nullptr) return absl::OkStatus();
  if (given->struct_size == sizeof options) {
    options = *given;
    return absl::OkStatus();
  }
  WARPSMITH_TRY(checkStructSize(*given));
  std::memcpy(&options, given, std::min(given->struct_size, sizeof options));
  for (size_t i = sizeof options; i < given->struct_size; ++i) {
    if (reinterpret_cast<const char*>(given)[i] != 0) {
      return invalidArgument("an option is set that runtime " WARPSMITH_VERSION " does not know");
    }
  }
  return absl::OkStatus();
}

template <typename Struct>
absl::Status writeResult(Struct result, Struct* out) {
  WARPSMITH_TRY(notNull(out, "the result"));
  WARPSMITH_TRY(checkStructSize(*out));
  result.struct_size = out->struct_size;
  std::memset(out, 0, result.struct_size);
  std::memcpy(out, &result, std::min(result.struct_size, sizeof result));
  return absl::OkStatus();
}

const Bundle& unwrap(const warpsmith_bundle* bundle) { return *reinterpret_cast<const Bundle*>(bundle); }
const warpsmith_kernel* wrap(const Kernel* kernel) { return reinterpret_cast<const warpsmith_kernel*>(kernel); }

template <typename Body>
warpsmith_status withKernel(const warpsmith_kernel* kernel, const Body& body) {
  return guarded([&] {
    return kernel != nullptr ? body(*reinterpret_cast<const Kernel*>(kernel)) : invalidArgument("kernel is null");
  });
}

template <typename Body>
warpsmith_status withCall(const warpsmith_kernel* kernel, const warpsmith_value* arguments, size_t count,
                          const warpsmith_launch_options* given, const Body& body) {
  return withKernel(kernel, [&](const Kernel& self) -> absl::Status {
    if (count != 0) WARPSMITH_TRY(notNull(arguments, "arguments"));
    LaunchOptions options{};
    WARPSMITH_TRY(readOptions(given, options));
    return body(self, Values(arguments, count), options);
  });
}

template <typename Find>
warpsmith_status lookUpKernel(const warpsmith_bundle* bundle, const warpsmith_kernel** kernel, const Find& find) {
  return guarded([&]() -> absl::Status {
    WARPSMITH_TRY(notNull(kernel, "kernel"));
    *kernel = nullptr;
    WARPSMITH_TRY(notNull(bundle, "bundle"));
    WARPSMITH_TRY_ASSIGN(const Kernel* const found, find(unwrap(bundle)));
    *kernel = wrap(found);
    return absl::OkStatus();
  });
}

absl::StatusOr<BundleOptions> readOpenOptions(const warpsmith_open_options* given) {
  warpsmith_open_options options{};
  WARPSMITH_TRY(readOptions(given, options));
  if (const uint64_t unknown = options.flags & ~uint64_t{WARPSMITH_OPEN_PTX_ONLY}; unknown != 0) {
    return invalidArgument("this runtime does not know the flags 0x", absl::Hex(unknown));
  }
  BundleOptions result{.ptxOnly = (options.flags & WARPSMITH_OPEN_PTX_ONLY) != 0};
  if (options.simulated_arch != nullptr) {
    result.simulatedArch = Arch::parse(options.simulated_arch);
    if (!result.simulatedArch) {
      return invalidArgument("simulated_arch is \"", options.simulated_arch, "\", expected a name such as sm_90a");
    }
  }
  return result;
}

template <typename Open>
warpsmith_status openBundle(const void* source, const warpsmith_open_options* given, warpsmith_bundle** bundle,
                            const Open& open) {
  return guarded([&]() -> absl::Status {
    WARPSMITH_TRY(notNull(bundle, "bundle"));
    *bundle = nullptr;
    WARPSMITH_TRY(notNull(source, "the path or data"));
    WARPSMITH_TRY_ASSIGN(const BundleOptions options, readOpenOptions(given));
    WARPSMITH_TRY_ASSIGN(std::unique_ptr<Bundle> opened, open(options));
    *bundle = reinterpret_cast<warpsmith_bundle*>(opened.release());
    return absl::OkStatus();
  });
}

std::span<const Kernel* const> unwrap(const warpsmith_kernel* const* kernels, size_t count) {
  return {reinterpret_cast<const Kernel* const*>(kernels), kernels != nullptr ? count : 0};
}

warpsmith_launch_info describe(const Kernel& kernel, const PlannedLaunch& launch) {
  const fb::Launch& stored = *launch.stored;
  return {.entry_point = kernel.symbolOf(stored),
          .stage = textOf(stored.stage()),
          .stage_variant = textOf(stored.stage_variant()),
          .grid = {launch.grid[0], launch.grid[1], launch.grid[2]},
          .threads = stored.threads(),
          .cluster = stored.cluster(),
          .shared_bytes = stored.shared_bytes()};
}

warpsmith_status withGroup(const warpsmith_group* group, absl::Status (Group::*method)() const) {
  return guarded([&] { return group != nullptr ? (Group::of(group)->*method)() : invalidArgument("group is null"); });
}

}  // namespace

warpsmith_status recordFailure(const absl::Status& status) {
  lastMessage = printableMessage(status);
  return recordFailure(toC(status.code()), lastMessage.c_str());
}

warpsmith_status recordFailure(warpsmith_status code, const char* literal) {
  lastError = literal;
  return code;
}

// Inside a namespace, GCC does not give a function the visibility that the header declares.
#pragma GCC visibility push(default)
extern "C" {

const char* warpsmith_last_error(void) { return lastError; }

const char* warpsmith_version(void) { return WARPSMITH_VERSION; }

warpsmith_status warpsmith_bundle_open(const char* path, const warpsmith_open_options* options,
                                       warpsmith_bundle** bundle) {
  return openBundle(path, options, bundle, [&](const BundleOptions& read) { return Bundle::open(path, read); });
}

warpsmith_status warpsmith_bundle_open_memory(const void* data, size_t bytes, const warpsmith_open_options* options,
                                              warpsmith_bundle** bundle) {
  return openBundle(data, options, bundle, [&](const BundleOptions& read) {
    return Bundle::fromBytes({static_cast<const char*>(data), bytes}, read);
  });
}

void warpsmith_bundle_close(warpsmith_bundle* bundle) { delete reinterpret_cast<Bundle*>(bundle); }

size_t warpsmith_bundle_kernel_count(const warpsmith_bundle* bundle) {
  return bundle != nullptr ? unwrap(bundle).kernels().size() : 0;
}

warpsmith_status warpsmith_bundle_kernel_at(const warpsmith_bundle* bundle, size_t index,
                                            const warpsmith_kernel** kernel) {
  return lookUpKernel(bundle, kernel, [&](const Bundle& self) -> absl::StatusOr<const Kernel*> {
    WARPSMITH_TRY(checkIndex(index, self.kernels().size(), "kernel"));
    return &self.kernels()[index];
  });
}

warpsmith_status warpsmith_bundle_find_kernel(const warpsmith_bundle* bundle, const char* name,
                                              const warpsmith_kernel** kernel) {
  return lookUpKernel(bundle, kernel, [&](const Bundle& self) -> absl::StatusOr<const Kernel*> {
    WARPSMITH_TRY(notNull(name, "name"));
    return self.find(name);
  });
}

warpsmith_status warpsmith_kernel_describe(const warpsmith_kernel* kernel, warpsmith_kernel_info* info) {
  return withKernel(kernel, [&](const Kernel& self) {
    const fb::Kernel& stored = self.stored();
    const char* const spec = textOf(stored.spec());
    return writeResult({0, self.name(), *spec != '\0' ? spec : nullptr, stored.arguments()->size(),
                        stored.variants()->size(), self.mayNeedWorkspace() ? 1U : 0U, self.world()},
                       info);
  });
}

warpsmith_status warpsmith_kernel_argument(const warpsmith_kernel* kernel, size_t index,
                                           warpsmith_argument_info* info) {
  return withKernel(kernel, [&](const Kernel& self) -> absl::Status {
    WARPSMITH_TRY(checkIndex(index, self.signature().arguments().size(), "argument"));
    const Argument& argument = self.signature().arguments()[index];
    return writeResult(
        {0, argument.name, dtypeName(argument.dtype), argument.axisLabelPointers.data(), argument.sizeExprs.size(),
         static_cast<warpsmith_role>(argument.role), argument.optional ? 1 : 0, argument.stored->default_value()},
        info);
  });
}

warpsmith_status warpsmith_kernel_variant(const warpsmith_kernel* kernel, size_t index, warpsmith_variant_info* info) {
  return withKernel(kernel, [&](const Kernel& self) -> absl::Status {
    WARPSMITH_TRY(checkIndex(index, self.stored().variants()->size(), "variant"));
    const fb::Variant& variant = *self.stored().variants()->Get(index);
    return writeResult({0, variant.name()->c_str(), variant.arch()->c_str(), variant.launches()->size()}, info);
  });
}

warpsmith_status warpsmith_kernel_find_argument(const warpsmith_kernel* kernel, const char* name, size_t* index) {
  return withKernel(kernel, [&](const Kernel& self) -> absl::Status {
    WARPSMITH_TRY(notNull(name, "name"));
    WARPSMITH_TRY(notNull(index, "index"));
    WARPSMITH_TRY_ASSIGN(*index, self.signature().find(name));
    return absl::OkStatus();
  });
}

warpsmith_status warpsmith_group_workspace_bytes(const warpsmith_kernel* const* kernels, size_t count,
                                                 int64_t maxTokens, size_t* bytes) {
  return guarded([&]() -> absl::Status {
    WARPSMITH_TRY(notNull(bytes, "bytes"));
    WARPSMITH_TRY_ASSIGN(*bytes, Group::workspaceBytes(unwrap(kernels, count), maxTokens));
    return absl::OkStatus();
  });
}

warpsmith_status warpsmith_group_create(const warpsmith_kernel* const* kernels, size_t count,
                                        const warpsmith_group_options* options, warpsmith_group** group) {
  return guarded([&]() -> absl::Status {
    WARPSMITH_TRY(notNull(group, "group"));
    *group = nullptr;
    WARPSMITH_TRY(notNull(options, "options"));
    GroupOptions read{};
    WARPSMITH_TRY(readOptions(options, read));
    WARPSMITH_TRY_ASSIGN(std::unique_ptr<Group> made, Group::create(unwrap(kernels, count), read));
    *group = reinterpret_cast<warpsmith_group*>(made.release());
    return absl::OkStatus();
  });
}

void warpsmith_group_destroy(warpsmith_group* group) { delete Group::of(group); }

warpsmith_status warpsmith_group_check(const warpsmith_group* group) { return withGroup(group, &Group::check); }

warpsmith_status warpsmith_group_reset(const warpsmith_group* group) { return withGroup(group, &Group::reset); }

warpsmith_status warpsmith_prepare(const warpsmith_kernel* kernel, DLDevice device) {
  return withKernel(kernel, [&](const Kernel& self) { return self.prepare(device); });
}

warpsmith_status warpsmith_launch(const warpsmith_kernel* kernel, const warpsmith_value* arguments, size_t count,
                                  const warpsmith_launch_options* options) {
  return withCall(kernel, arguments, count, options, [](const Kernel& self, Values values, const LaunchOptions& read) {
    return self.launch(values, read);
  });
}

warpsmith_status warpsmith_plan(const warpsmith_kernel* kernel, const warpsmith_value* arguments, size_t count,
                                const warpsmith_launch_options* options, warpsmith_launch_plan* plan) {
  return withCall(kernel, arguments, count, options,
                  [&](const Kernel& self, Values values, const LaunchOptions& read) -> absl::Status {
                    WARPSMITH_TRY_ASSIGN(const LaunchPlan planned, self.plan(values, read));
                    return writeResult({0, planned.variant, planned.workspaceBytes, planned.launchCount}, plan);
                  });
}

warpsmith_status warpsmith_plan_launch(const warpsmith_kernel* kernel, const warpsmith_value* arguments, size_t count,
                                       const warpsmith_launch_options* options, size_t index,
                                       warpsmith_launch_info* info) {
  return withCall(kernel, arguments, count, options,
                  [&](const Kernel& self, Values values, const LaunchOptions& read) -> absl::Status {
                    WARPSMITH_TRY_ASSIGN(const std::vector<PlannedLaunch> launches, self.planLaunches(values, read));
                    WARPSMITH_TRY(checkIndex(index, launches.size(), "launch"));
                    return writeResult(describe(self, launches[index]), info);
                  });
}

warpsmith_status warpsmith_infer_shape(const warpsmith_kernel* kernel, const warpsmith_value* arguments, size_t count,
                                       size_t index, int64_t* shape) {
  return withCall(kernel, arguments, count, nullptr,
                  [&](const Kernel& self, Values values, const LaunchOptions&) -> absl::Status {
                    WARPSMITH_TRY_ASSIGN(const std::vector<int64_t> sizes, self.inferShape(values, index));
                    if (!sizes.empty()) WARPSMITH_TRY(notNull(shape, "shape"));
                    std::ranges::copy(sizes, shape);
                    return absl::OkStatus();
                  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace warpsmith
