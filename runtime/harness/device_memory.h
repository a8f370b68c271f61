// A kernel's arguments, copied from host tensors to a device.
#pragma once

#include <vector>

#include "runtime/core/kernel.h"
#include "runtime/harness/arrangement.h"

namespace warpsmith {

/// The value of a tensor of one element. `name` is for the error.
absl::StatusOr<warpsmith_value> scalarOf(const HostTensor& tensor, const char* name);

/// Makes a device's primary context current, and frees what was allocated through it.
class DeviceSession {
 public:
  DeviceSession(const cu::Driver& driver, DLDevice device) : driver_(driver), device_(device), primary_(driver) {}
  DeviceSession(const DeviceSession&) = delete;
  DeviceSession& operator=(const DeviceSession&) = delete;
  ~DeviceSession();

  absl::Status open();
  const cu::Driver& driver() const { return driver_; }
  DLDevice device() const { return device_; }

  /// Null for no bytes.
  absl::StatusOr<void*> allocate(size_t bytes);
  absl::StatusOr<void*> upload(std::span<const uint8_t> bytes);
  absl::Status download(const void* address, std::span<uint8_t> bytes) const;

 private:
  const cu::Driver& driver_;
  DLDevice device_;
  cu::PrimaryContext primary_;
  cu::ContextScope scope_;
  std::vector<cu::DevicePointer> allocations_;
};

class DeviceArguments {
 public:
  DeviceArguments(const Kernel& kernel, DeviceSession& session, Arrangement arrangement = {});

  /// Gives each input an allocation of its own, and each output too, with the given contents or else zeros.
  absl::Status upload(const HostTensors& inputs);
  Values values() const { return values_; }
  /// For a call that `Kernel::plan` took. If the launch refuses it, that is the kernel's fault and not the caller's.
  absl::Status launchAsPlanned(const LaunchOptions& options) const;
  absl::StatusOr<HostTensors> downloadOutputs() const;

 private:
  absl::Status describe(size_t index, const HostTensor& tensor);
  absl::Status addOutput(size_t index);
  bool isLeftOut(size_t index) const;

  const Kernel& kernel_;
  DeviceSession& session_;
  Arrangement arrangement_;
  std::vector<warpsmith_value> values_;
  std::vector<DLTensor> tensors_;
  std::vector<std::vector<int64_t>> shapes_;
  std::map<size_t, SpacedBuffer> placements_;
};

}  // namespace warpsmith
