#include "runtime/core/device_code.h"

#include <array>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

constexpr uint32_t kPortableClusterSize = 8;

Arch archOf(const fb::Variant& variant) { return Arch::parse(variant.arch()->string_view()).value_or(Arch{}); }

}  // namespace

absl::StatusOr<DeviceFacts> DeviceFacts::query(const cu::Driver& driver, cu::Device device,
                                               const BundleOptions& options) {
  const auto read = [&](cu::DeviceAttribute attribute, int32_t& value) {
    return check(driver, driver.deviceGetAttribute(&value, attribute, device), "cuDeviceGetAttribute");
  };
  DeviceFacts facts{device};
  int32_t major = 0;
  int32_t minor = 0;
  std::array<char, 256> name{};
  WARPSMITH_TRY(read(cu::DeviceAttribute::ComputeCapabilityMajor, major));
  WARPSMITH_TRY(read(cu::DeviceAttribute::ComputeCapabilityMinor, minor));
  WARPSMITH_TRY(read(cu::DeviceAttribute::MultiprocessorCount, facts.smCount));
  WARPSMITH_TRY(check(driver, driver.deviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName"));
  WARPSMITH_TRY(check(driver, driver.driverGetVersion(&facts.cudaVersion), "cuDriverGetVersion"));
  facts.name = name.data();
  facts.capability = major != 0 ? (major * 10) + minor : options.simulatedArch.value_or(Arch{}).number;
  return facts;
}

std::vector<uint32_t> DeviceFacts::variantsFor(const fb::Kernel& kernel) const {
  const auto& variants = *kernel.variants();
  Arch best = capability == 0 ? archOf(*variants.Get(0)) : Arch{};
  for (const fb::Variant* variant : variants) {
    if (const Arch arch = archOf(*variant); arch.runsOn(capability)) best = std::max(best, arch);
  }
  std::vector<uint32_t> chosen;
  for (uint32_t i = 0; i < variants.size(); ++i) {
    if (archOf(*variants.Get(i)) == best) chosen.push_back(i);
  }
  return chosen;
}

absl::Status DeviceFacts::misfit(const fb::Kernel& kernel) const {
  std::set<std::string> built;
  for (const fb::Variant* variant : *kernel.variants()) built.insert(variant->arch()->str());
  const std::string best(Arch::bestFor(capability));
  return makeError(kUnsupportedDevice, "it was built for ", absl::StrJoin(built, ", "), ", which ", name, " (sm_",
                   capability, ") cannot run; ",
                   best.empty() ? "warpsmith needs sm_80 or later" : "the newest code that it runs is from --arch ",
                   best);
}

DeviceCode::DeviceCode(const cu::Driver& driver, uint64_t contextId, DeviceFacts facts, const fb::Bundle& bundle,
                       bool ptxOnly)
    : driver_(driver),
      contextId_(contextId),
      facts_(std::move(facts)),
      bundle_(bundle),
      ptxOnly_(ptxOnly || isSimulated()),
      needs_(bundle.code()->size()),
      functions_(bundle.code()->size()),
      libraries_(bundle.code()->size()) {
  for (const fb::Kernel* kernel : *bundle.kernels()) {
    variants_.push_back(facts_.variantsFor(*kernel));
    for (const fb::Variant* variant : *kernel->variants()) {
      for (const fb::Launch* launch : *variant->launches()) {
        Needs& needs = needs_[launch->code()];
        needs = {std::max(needs.sharedBytes, launch->shared_bytes()), std::max(needs.cluster, launch->cluster())};
      }
    }
  }
}

DeviceCode::~DeviceCode() {
  const cu::RelaxedCaptureScope relaxed(driver_);
  for (const cu::Library library : libraries_) {
    if (library != nullptr) driver_.libraryUnload(library);
  }
}

absl::Status DeviceCode::load(uint32_t code, Arch arch) {
  const std::scoped_lock lock(loading_);
  if (function(code) != nullptr) return absl::OkStatus();
  const cu::RelaxedCaptureScope relaxed(driver_);
  return inContext(loadBestImage(code, arch), "loading ", bundle_.code()->Get(code)->symbol()->c_str());
}

absl::Status DeviceCode::loadBestImage(uint32_t code, Arch arch) {
  const fb::Code& stored = *bundle_.code()->Get(code);
  const bool ptxFits = isSimulated() || facts_.cudaVersion >= oldestCudaForPtx(stored);
  if (!ptxOnly_ && hasCubin(stored) && arch.cubinRunsOn(facts_.capability) &&
      facts_.cudaVersion >= oldestCudaForCubin(stored)) {
    absl::Status status = loadImage(code, stored.cubin()->data());
    // A driver may refuse the cubin of a later toolkit, and still compile the PTX.
    if (status.code() != kUnsupportedDevice || !ptxFits) return status;
  }
  if (!ptxFits) {
    return makeError(kUnsupportedDevice, "its PTX needs a driver for CUDA ", cudaVersionText(oldestCudaForPtx(stored)),
                     ", but this one supports ", cudaVersionText(facts_.cudaVersion),
                     "; update the driver, or use a cubin from a CUDA ", facts_.cudaVersion / 1000, " ptxas");
  }
  return loadImage(code, stored.ptx()->c_str());
}

absl::Status DeviceCode::loadImage(uint32_t code, const void* image) {
  // With lazy loading, any of the first three calls may be the one that looks at the image.
  const auto loaded = [&](cu::Result result, const char* call) {
    absl::Status status = check(driver_, result, call);
    const bool refused = result == cu::Result::InvalidImage || result == cu::Result::NoBinaryForGpu ||
                         result == cu::Result::UnsupportedPtxVersion;
    return refused ? absl::Status(kUnsupportedDevice, status.message()) : status;
  };
  cu::Library library = nullptr;
  WARPSMITH_TRY(
      loaded(driver_.libraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0), "cuLibraryLoadData"));
  absl::Cleanup unload = [&] { driver_.libraryUnload(library); };
  cu::Kernel kernel = nullptr;
  cu::Function function = nullptr;
  WARPSMITH_TRY(loaded(driver_.libraryGetKernel(&kernel, library, bundle_.code()->Get(code)->symbol()->c_str()),
                       "cuLibraryGetKernel"));
  WARPSMITH_TRY(loaded(driver_.kernelGetFunction(&function, kernel), "cuKernelGetFunction"));

  const auto set = [&](cu::FunctionAttribute attribute, uint32_t value) {
    return driver_.funcSetAttribute(function, attribute, static_cast<int32_t>(value));
  };
  // Static shared memory counts against the 48 KiB too, so any dynamic amount may need the opt-in.
  if (const uint32_t bytes = needs_[code].sharedBytes; bytes != 0) {
    const cu::Result result = set(cu::FunctionAttribute::MaxDynamicSharedSizeBytes, bytes);
    if (result == cu::Result::InvalidValue) {
      return makeError(kUnsupportedDevice, "it needs ", bytes,
                       " bytes of shared memory, which is more than a block has on ", facts_.name, " (sm_",
                       facts_.capability, ")");
    }
    WARPSMITH_TRY(check(driver_, result, "cuFuncSetAttribute"));
  }
  if (needs_[code].cluster > kPortableClusterSize) {
    WARPSMITH_TRY(check(driver_, set(cu::FunctionAttribute::NonPortableClusterSizeAllowed, 1), "cuFuncSetAttribute"));
  }
  std::move(unload).Cancel();
  libraries_[code] = library;
  functions_[code].store(function, std::memory_order_release);
  return absl::OkStatus();
}

}  // namespace warpsmith
