// Driver results as statuses, and driver state that is put back at the end of a scope.
#pragma once

#include "runtime/core/status.h"
#include "runtime/driver/driver.h"

namespace warpsmith::cu {

[[gnu::cold]] absl::Status failure(const Driver& driver, Result result, const char* call);

inline absl::Status check(const Driver& driver, Result result, const char* call) {
  return result == Result::Success ? absl::OkStatus() : failure(driver, result, call);
}

/// Says how many devices there are, if `ordinal` is not one of them.
absl::StatusOr<Device> deviceAt(const Driver& driver, int32_t ordinal);

/// Holds a device's primary context.
class PrimaryContext {
 public:
  explicit PrimaryContext(const Driver& driver) : driver_(driver) {}
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  /// Does nothing if it already holds one.
  absl::Status retain(int32_t ordinal);
  Context get() const { return context_; }

 private:
  const Driver& driver_;
  Device device_ = 0;
  Context context_ = nullptr;
};

/// Makes a context current until the end of the scope, if asked to.
class ContextScope {
 public:
  ContextScope() = default;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    Context popped = nullptr;
    if (driver_ != nullptr) driver_->ctxPopCurrent(&popped);
  }

  absl::Status enter(const Driver& driver, Context context) {
    WARPSMITH_TRY(check(driver, driver.ctxPushCurrent(context), "cuCtxPushCurrent"));
    driver_ = &driver;
    return absl::OkStatus();
  }

 private:
  const Driver* driver_ = nullptr;
};

/// Lets this thread load and unload code without breaking a graph capture, its own or another thread's.
class RelaxedCaptureScope {
 public:
  explicit RelaxedCaptureScope(const Driver& driver)
      : driver_(driver), exchanged_(driver.threadExchangeStreamCaptureMode(&mode_) == Result::Success) {}
  RelaxedCaptureScope(const RelaxedCaptureScope&) = delete;
  RelaxedCaptureScope& operator=(const RelaxedCaptureScope&) = delete;
  ~RelaxedCaptureScope() {
    if (exchanged_) driver_.threadExchangeStreamCaptureMode(&mode_);
  }

 private:
  const Driver& driver_;
  CaptureMode mode_ = CaptureMode::Relaxed;
  bool exchanged_;
};

}  // namespace warpsmith::cu
