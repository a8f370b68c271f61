// A bundle's code as one context sees it: what fits the device, and what has been loaded.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/arch.h"
#include "runtime/driver/calls.h"

namespace warpsmith {

struct BundleOptions {
  bool ptxOnly = false;
  /// What a simulator that runs every architecture stands in for. Without it, each kernel's first.
  std::optional<Arch> simulatedArch;
  /// Stands in for libcuda, in tests.
  const cu::Driver* cudaDriver = nullptr;
};

struct DeviceFacts {
  cu::Device device = 0;
  std::string name;
  /// As in `Arch::number`, or 0 for a device that runs every architecture.
  int32_t capability = 0;
  int32_t smCount = 0;
  int32_t cudaVersion = 0;

  static absl::StatusOr<DeviceFacts> query(const cu::Driver& driver, cu::Device device, const BundleOptions& options);

  bool runs(Arch arch) const { return capability == 0 || arch.runsOn(capability); }
  bool isBlackwell() const { return capability >= 100 && capability < 130; }
  /// The indices of the kernel's variants for the newest architecture that this device runs.
  std::vector<uint32_t> variantsFor(const fb::Kernel& kernel) const;
  /// Says that the device runs none of the kernel's architectures.
  absl::Status misfit(const fb::Kernel& kernel) const;
};

class DeviceCode {
 public:
  DeviceCode(const cu::Driver& driver, uint64_t contextId, DeviceFacts facts, const fb::Bundle& bundle, bool ptxOnly);
  DeviceCode(const DeviceCode&) = delete;
  DeviceCode& operator=(const DeviceCode&) = delete;
  ~DeviceCode();

  const cu::Driver& driver() const { return driver_; }
  bool isSimulated() const { return driver_.simulator != nullptr; }
  uint64_t contextId() const { return contextId_; }
  const DeviceFacts& facts() const { return facts_; }
  std::span<const uint32_t> variantsOf(size_t kernel) const { return variants_[kernel]; }

  /// Null until it has been loaded.
  cu::Function function(uint32_t code) const { return functions_[code].load(std::memory_order_acquire); }
  /// The context must be current.
  absl::Status load(uint32_t code, Arch arch);

 private:
  /// What the launches of one entry point ask of it.
  struct Needs {
    uint32_t sharedBytes = 0;
    uint32_t cluster = 1;
  };

  absl::Status loadBestImage(uint32_t code, Arch arch);
  absl::Status loadImage(uint32_t code, const void* image);

  const cu::Driver& driver_;
  uint64_t contextId_;
  DeviceFacts facts_;
  const fb::Bundle& bundle_;
  bool ptxOnly_;
  std::vector<std::vector<uint32_t>> variants_;
  std::vector<Needs> needs_;
  std::vector<std::atomic<cu::Function>> functions_;
  std::mutex loading_;
  std::vector<cu::Library> libraries_;
};

}  // namespace warpsmith
