#include "runtime/driver/simulator.h"

#include <dlfcn.h>

#include "runtime/core/status.h"

namespace warpsmith::cu {
namespace {

/// The loader finds it by the RPATH: beside libwarpsmith.so, or in ../lib from a program.
constexpr const char* kLibrary = "libwarpsmith_simulator.so";

absl::StatusOr<const Driver*> openSimulator() {
  void* const handle = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  void* const entry = handle != nullptr ? dlsym(handle, "warpsmith_simulator_driver") : nullptr;
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is per thread.
    return makeError(kNoDriver, "tensors in host memory run on the simulator, which is not installed (", dlerror(),
                     "); put ", kLibrary, " beside libwarpsmith.so, or pass tensors on a GPU");
  }
  const Driver* const driver = reinterpret_cast<decltype(&warpsmith_simulator_driver)>(entry)(sizeof(Driver));
  if (driver == nullptr) return makeError(kNoDriver, kLibrary, " is of another release than the runtime");
  return driver;
}

}  // namespace

const absl::StatusOr<const Driver*>& simulatorDriver() {
  // Never destroyed, since other threads may still launch while the process exits.
  static const auto& driver = *new absl::StatusOr<const Driver*>(openSimulator());
  return driver;
}

}  // namespace warpsmith::cu
