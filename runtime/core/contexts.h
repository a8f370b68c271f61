// Finds the context that a call runs in, and the bundle's code there.
#pragma once

#include <dlpack/dlpack.h>

#include <map>

#include "runtime/core/device_code.h"

namespace warpsmith {

class Contexts {
 public:
  Contexts(const fb::Bundle& bundle, BundleOptions options) : bundle_(bundle), options_(options) {}

  /// libcuda for kDLCUDA, and the simulator for kDLCPU.
  absl::StatusOr<const cu::Driver*> driverFor(DLDevice device) const;
  const fb::Bundle& bundle() const { return bundle_; }
  const BundleOptions& options() const { return options_; }

  /// Uses the current context if it is on `device`, and else enters the primary one for as long as `scope` lives.
  /// After the first call in a context it allocates nothing, and takes no lock if that context is the current one.
  absl::StatusOr<DeviceCode*> enter(DLDevice device, cu::ContextScope& scope);

 private:
  struct Node {
    DeviceCode code;
    std::unique_ptr<Node> next;
  };

  DeviceCode* find(const cu::Driver& driver, uint64_t contextId) const;
  absl::StatusOr<DeviceCode*> findOrAdd(const cu::Driver& driver, cu::Context context, cu::Device device);
  absl::StatusOr<cu::Context> primaryContext(const cu::Driver& driver, int32_t ordinal);

  const fb::Bundle& bundle_;
  BundleOptions options_;
  std::mutex adding_;
  /// Before `nodes_`, so that the code is unloaded while its contexts still live.
  std::map<std::pair<const cu::Driver*, int32_t>, cu::PrimaryContext> primaries_;
  /// A list that only grows, at its head, which readers get from `newest_`.
  std::unique_ptr<Node> nodes_;
  std::atomic<Node*> newest_ = nullptr;
};

}  // namespace warpsmith
