// The driver's libraries, functions, launches and tensor maps.
#include <algorithm>
#include <cstring>

#include "runtime/simulator/driver/state.h"
#include "runtime/simulator/machine/tensor_map.h"

namespace warpsmith::sim {
namespace {

void libraryLoadData(State& state, cu::Library* library, const void* image, int32_t* /*jitOptions*/,
                     void** /*jitValues*/, uint32_t /*jitCount*/, int32_t* /*options*/, void** /*values*/,
                     uint32_t /*count*/) {
  std::string source = &required(static_cast<const char*>(image));
  if (source.starts_with("\177ELF")) fail(Result::InvalidImage, "the simulator runs PTX, not cubins");
  required(library);
  *library = state.libraries.add({parseModule(std::move(source))});
}

void libraryUnload(State& state, cu::Library library) {
  state.libraries.remove(library);
  state.kernels.removeIf([&](const KernelState& kernel) { return kernel.library == library; });
  state.functions.removeIf([&](const FunctionState& function) { return function.library == library; });
}

void libraryGetKernel(State& state, cu::Kernel* kernel, cu::Library library, const char* symbol) {
  LibraryState& owner = state.libraries[library];
  const auto found = std::ranges::find(owner.module->kernels, std::string_view(&required(symbol)), &Kernel::name);
  if (found == owner.module->kernels.end()) fail(Result::NotFound, "the module has no kernel ", symbol);
  cu::Kernel& handle = owner.kernels[&*found];
  if (handle == nullptr) handle = state.kernels.add({library, owner.module, &*found});
  required(kernel) = handle;
}

void requireFit(const DeviceOptions& device, const Target& target) {
  const int sm = device.major * 10 + device.minor;
  const bool family = target.name.ends_with('f') && sm / 10 == target.sm / 10;
  if (sm == 0 || sm == target.sm || (sm > target.sm && (family || !target.specific))) return;
  fail(Result::NoBinaryForGpu, "PTX for ", target.name, " does not run on sm_", sm);
}

void kernelGetFunction(State& state, cu::Function* function, cu::Kernel kernel) {
  KernelState& owner = state.kernels[kernel];
  requireFit(state.currentDevice(), owner.kernel->target);
  cu::Function& handle = owner.functions[state.currentContext()];
  if (handle == nullptr) handle = state.functions.add({kernel, owner.library, state.currentContext()});
  required(function) = handle;
}

void funcSetAttribute(State& state, cu::Function handle, cu::FunctionAttribute attribute, int32_t value) {
  FunctionState& function = state.functions[handle];
  if (attribute == cu::FunctionAttribute::NonPortableClusterSizeAllowed) {
    function.limits.largeClusters = value != 0;
    return;
  }
  if (attribute != cu::FunctionAttribute::MaxDynamicSharedSizeBytes) {
    fail(Result::InvalidValue, "function attribute ", static_cast<int>(attribute), " is not simulated");
  }
  const Kernel& kernel = *state.kernels[function.kernel].kernel;
  const DeviceOptions& device = state.device(state.contexts[function.context]);
  const Target card = device.major == 0 ? kernel.target : Target{device.major * 10 + device.minor};
  const uint32_t available = card.sharedBytesPerBlock() - kernel.staticSharedBytes;
  if (static_cast<uint32_t>(value) > available) {
    fail(Result::InvalidValue, value, " bytes of dynamic shared memory are more than the ", available, " of sm_",
         card.sm);
  }
  function.limits.dynamicSharedBytes = value;
}

void launchKernelEx(State& state, const cu::LaunchConfig* config, cu::Function handle, void** parameters,
                    void** extra) {
  const std::vector<Region> declared = std::exchange(threadState().declaredRanges, {});
  if (extra != nullptr) fail(Result::NotSupported, "extra launch options are not simulated");
  const FunctionState& function = state.functions[handle];
  const StreamState* stream = state.findStream(required(config).stream);
  if (function.context != (stream != nullptr ? stream->context : state.currentContext())) {
    fail(Result::InvalidHandle, "the function belongs to another context than the stream");
  }
  const KernelState& kernel = state.kernels[function.kernel];
  Launch launch = makeLaunch(kernel.module, *kernel.kernel, function.limits, *config, parameters);
  launch.smCount = state.device(state.contexts[function.context]).smCount;
  launch.regions.insert(launch.regions.begin(), declared.begin(), declared.end());
  state.submit(config->stream, {std::make_shared<const Launch>(std::move(launch))});
}

void tensorMapEncodeTiled(State& /*state*/, cu::TensorMap* map, cu::TensorMapType type, uint32_t rank, void* address,
                          const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                          const uint32_t* elementStrides, cu::TensorMapInterleave interleave,
                          cu::TensorMapSwizzle swizzle, cu::TensorMapL2Promotion promotion, cu::TensorMapFill fill) {
  if (rank == 0 || rank > TensorMap::kMaxRank) fail(Result::InvalidValue, "a tensor map cannot have rank ", rank);
  if (reinterpret_cast<uintptr_t>(map) % 64 != 0)
    fail(Result::InvalidValue, "a tensor map must be aligned to 64 bytes");
  if (static_cast<uint32_t>(promotion) > 3) fail(Result::InvalidValue, "the L2 promotion is not valid");
  if (interleave != cu::TensorMapInterleave::None || fill != cu::TensorMapFill::Zero ||
      std::any_of(&required(elementStrides) + 1, elementStrides + rank,
                  [](uint32_t stride) { return stride > 1 && stride <= 8; })) {
    fail(Result::NotSupported, "interleaving, element strides and NaN fill are not simulated");
  }
  if (std::any_of(elementStrides, elementStrides + rank, [](uint32_t stride) { return stride == 0 || stride > 8; })) {
    fail(Result::InvalidValue, "element strides must be from 1 to 8");
  }
  const TensorMap encoded(type, reinterpret_cast<uintptr_t>(address), {&required(sizes), rank},
                          {rank == 1 ? strides : &required(strides), rank - 1}, {&required(box), rank}, swizzle);
  required(map) = {};
  std::memcpy(map->opaque, &encoded, sizeof encoded);
}

}  // namespace

void addKernelEntries(cu::Driver& table) {
  WARPSMITH_SIM_ENTRY(table, libraryLoadData);
  WARPSMITH_SIM_ENTRY(table, libraryUnload);
  WARPSMITH_SIM_ENTRY(table, libraryGetKernel);
  WARPSMITH_SIM_ENTRY(table, kernelGetFunction);
  WARPSMITH_SIM_ENTRY(table, funcSetAttribute);
  WARPSMITH_SIM_ENTRY(table, launchKernelEx);
  WARPSMITH_SIM_ENTRY(table, tensorMapEncodeTiled);
}

}  // namespace warpsmith::sim
