#include "runtime/core/contexts.h"

#include "runtime/driver/libcuda.h"
#include "runtime/driver/simulator.h"

namespace warpsmith {

absl::StatusOr<const cu::Driver*> Contexts::driverFor(DLDevice device) const {
  if (device.device_type == kDLCPU) return cu::simulatorDriver();
  if (device.device_type != kDLCUDA) return invalidArgument("the device is neither kDLCUDA nor kDLCPU");
  if (options_.cudaDriver != nullptr) return options_.cudaDriver;
  const absl::StatusOr<cu::Driver>& driver = cu::cudaDriver();
  if (!driver.ok()) return driver.status();
  return &*driver;
}

absl::StatusOr<DeviceCode*> Contexts::enter(DLDevice device, cu::ContextScope& scope) {
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, driverFor(device));
  // The usual case asks the driver one thing. If that fails, the steps below find out why.
  if (uint64_t id = 0;
      newest_.load(std::memory_order_relaxed) != nullptr && driver->ctxGetId(nullptr, &id) == cu::Result::Success) {
    DeviceCode* const known = find(*driver, id);
    if (known != nullptr && known->facts().device == device.device_id) return known;
  }
  cu::Context context = nullptr;
  WARPSMITH_TRY(check(*driver, driver->ctxGetCurrent(&context), "cuCtxGetCurrent"));
  if (context != nullptr) {
    // A CUdevice is its ordinal, as the CUDA runtime's interoperability rules promise.
    cu::Device current = 0;
    WARPSMITH_TRY(check(*driver, driver->ctxGetDevice(&current), "cuCtxGetDevice"));
    if (current == device.device_id) return findOrAdd(*driver, context, current);
  }
  WARPSMITH_TRY_ASSIGN(context, primaryContext(*driver, device.device_id));
  WARPSMITH_TRY(scope.enter(*driver, context));
  return findOrAdd(*driver, context, device.device_id);
}

DeviceCode* Contexts::find(const cu::Driver& driver, uint64_t contextId) const {
  for (Node* node = newest_.load(std::memory_order_acquire); node != nullptr; node = node->next.get()) {
    if (node->code.contextId() == contextId && &node->code.driver() == &driver) return &node->code;
  }
  return nullptr;
}

absl::StatusOr<DeviceCode*> Contexts::findOrAdd(const cu::Driver& driver, cu::Context context, cu::Device device) {
  // Not by handle: a new context, or a primary one after a reset, may have the handle of one that is gone.
  uint64_t id = 0;
  WARPSMITH_TRY(check(driver, driver.ctxGetId(context, &id), "cuCtxGetId"));
  if (DeviceCode* const known = find(driver, id)) return known;

  const std::scoped_lock lock(adding_);
  if (DeviceCode* const known = find(driver, id)) return known;
  WARPSMITH_TRY_ASSIGN(DeviceFacts facts, DeviceFacts::query(driver, device, options_));
  std::unique_ptr<Node> node(new Node{{driver, id, std::move(facts), bundle_, options_.ptxOnly}});
  node->next = std::move(nodes_);
  nodes_ = std::move(node);
  newest_.store(nodes_.get(), std::memory_order_release);
  return &nodes_->code;
}

absl::StatusOr<cu::Context> Contexts::primaryContext(const cu::Driver& driver, int32_t ordinal) {
  const std::scoped_lock lock(adding_);
  const auto entry = primaries_.try_emplace({&driver, ordinal}, driver).first;
  if (absl::Status status = entry->second.retain(ordinal); !status.ok()) {
    primaries_.erase(entry);
    return status;
  }
  return entry->second.get();
}

}  // namespace warpsmith
