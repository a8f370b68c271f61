#include "runtime/driver/calls.h"

namespace warpsmith::cu {

absl::Status failure(const Driver& driver, Result result, const char* call) {
  std::string reason = driver.errorDetail();
  if (reason.empty()) {
    const char* text = nullptr;
    reason = driver.getErrorString(result, &text) == Result::Success && text != nullptr ? text : "unknown error";
  }
  if (result == Result::NotInitialized) reason += "; a process that forks after CUDA has started cannot use it";
  return makeError(result == Result::OutOfMemory ? absl::StatusCode::kResourceExhausted : kDriverError, call,
                   " failed with error ", static_cast<int32_t>(result), ": ", reason);
}

absl::StatusOr<Device> deviceAt(const Driver& driver, int32_t ordinal) {
  int32_t count = 0;
  WARPSMITH_TRY(check(driver, driver.deviceGetCount(&count), "cuDeviceGetCount"));
  if (ordinal < 0 || ordinal >= count) {
    return makeError(kNoDriver, "there is no device ", ordinal, "; the driver sees ", count);
  }
  Device device = 0;
  WARPSMITH_TRY(check(driver, driver.deviceGet(&device, ordinal), "cuDeviceGet"));
  return device;
}

absl::Status PrimaryContext::retain(int32_t ordinal) {
  if (context_ != nullptr) return absl::OkStatus();
  WARPSMITH_TRY_ASSIGN(device_, deviceAt(driver_, ordinal));
  Context context = nullptr;
  WARPSMITH_TRY(check(driver_, driver_.devicePrimaryCtxRetain(&context, device_), "cuDevicePrimaryCtxRetain"));
  context_ = context;
  return absl::OkStatus();
}

PrimaryContext::~PrimaryContext() {
  if (context_ != nullptr) driver_.devicePrimaryCtxRelease(device_);
}

}  // namespace warpsmith::cu
