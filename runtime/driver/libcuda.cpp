#include "runtime/driver/libcuda.h"

#include <dlfcn.h>

#include "runtime/core/arch.h"
#include "runtime/driver/calls.h"
#include "runtime/driver/symbols.h"

namespace warpsmith::cu {

absl::StatusOr<Driver> openDriver(const char* library) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is per thread.
    return makeError(kNoDriver, "no CUDA driver is installed (", dlerror(), ")");
  }
  Driver driver{};
  const char* missing = nullptr;
  forEachSymbol([&]<typename Pointer>(Pointer Driver::* member, const char* symbol) {
    driver.*member = reinterpret_cast<Pointer>(dlsym(handle, symbol));
    if (driver.*member == nullptr) missing = symbol;
  });

  int32_t version = 0;
  if (driver.driverGetVersion != nullptr && driver.driverGetVersion(&version) == Result::Success &&
      version < kOldestCuda) {
    return makeError(kNoDriver, "the driver supports CUDA ", cudaVersionText(version), ", but the runtime needs ",
                     cudaVersionText(kOldestCuda), " or later");
  }
  if (missing != nullptr) return makeError(kNoDriver, library, " has no function ", missing);
  if (const absl::Status status = check(driver, driver.init(0), "cuInit"); !status.ok()) {
    return makeError(kNoDriver, "the CUDA driver did not start: ", status.message());
  }
  return driver;
}

const absl::StatusOr<Driver>& cudaDriver() {
  // Never destroyed, since other threads may still launch while the process exits.
  static const auto& driver = *new absl::StatusOr<Driver>(openDriver("libcuda.so.1"));
  return driver;
}

}  // namespace warpsmith::cu
